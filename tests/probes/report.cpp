// probe-report TRUTH IMAGES RESULTS METRICS OUT [TRAIN TRAIN_RESULTS]: the report of any results
// file as OUT/report.html, and in OUT the TensorBoard events of a run that goes back from step 30
// to 20.
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include <maskwright/data/faults.h>
#include <maskwright/data/formats/coco.h>
#include <maskwright/eval/report/report.h>
#include <maskwright/eval/report/review.h>
#include <maskwright/eval/report/tensorboard.h>
#include <maskwright/eval/results.h>

int main(int argc, char** argv) {
  using namespace maskwright;
  const std::vector<std::filesystem::path> paths(argv + 1, argv + argc);
  const std::filesystem::path& out = paths.at(4);
  Faults faults;
  const Dataset dataset = read_coco(paths[0], paths[1], faults);
  const Detections detections = read_results(paths[2], dataset);
  const bool masks = detections.empty() || !detections.front().mask.empty();
  Evaluation evaluation = summarize(score(dataset, detections, {.masks = masks}), dataset.classes);
  evaluation.images = std::ssize(dataset.images);
  evaluation.detections = detections;
  Dataset training;
  std::optional<LabelReview> review;
  if (paths.size() > 5) {
    training = read_coco(paths[5], paths[1], faults);
    std::vector<int32_t> images(training.images.size());
    std::iota(images.begin(), images.end(), 0);
    review.emplace(
        LabelReview{training, images, {.detections = read_results(paths.at(6), training)}});
  }
  write_report(out / "report.html", evaluation, dataset,
               {.title = "<b>run</b>", .metrics = paths[3], .review = review ? &*review : nullptr});

  EventWriter first(out);
  for (const int step : {10, 20, 30}) first.scalar("train/loss", step, step / 4.0);
  EventWriter resumed(out, 21);
  resumed.scalar("train/loss", 25, -1);
  resumed.picture("val/red", 25, cv::Mat(8, 12, CV_8UC3, cv::Scalar(255, 0, 0)));
}
