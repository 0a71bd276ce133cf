#include <algorithm>

#include <maskwright/data/reading.h>
#include <maskwright/eval/report/review.h>
#include <maskwright/eval/task_scoring.h>
#include <maskwright/runtime/predict_images.h>

namespace maskwright {

LabelReview review_labels(Predictor& predictor, const Dataset& dataset, size_t count) {
  const Spec& spec = predictor.spec();
  const size_t all = dataset.images.size();
  count = std::min(count, all);
  std::vector<int32_t> images;
  for (size_t i = 0; i < count; ++i) images.push_back(static_cast<int32_t>(i * all / count));
  const std::unique_ptr<Tally> tally =
      task<TaskScoring>(spec).tally(dataset, all, {}, /*will_score=*/false);
  std::vector<uint8_t> seen(count);
  ImageStream stream{.count = count};
  stream.read = [&](size_t i) {
    try {
      return read_pixels(dataset.images[images[i]], spec);
    } catch (const InputError&) {
      return cv::Mat();  // Training has passed over it too, and has said so.
    }
  };
  stream.consume = [&](size_t i, const cv::Mat& /*image*/, Prediction prediction) {
    tally->add(images[i], std::move(prediction));
    seen[i] = 1;
  };
  predict_images(predictor, stream);
  LabelReview review{.dataset = dataset, .found = tally->found()};
  for (size_t i = 0; i < count; ++i) {
    if (seen[i] != 0) review.images.push_back(images[i]);
  }
  return review;
}

}  // namespace maskwright
