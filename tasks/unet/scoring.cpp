#include <algorithm>
#include <mutex>

#include <maskwright/data/image/image.h>
#include <maskwright/data/image/pixels.h>
#include <maskwright/data/reading.h>
#include <maskwright/eval/task_scoring.h>
#include <maskwright/tasks/unet/page.h>
#include <maskwright/tasks/unet/scenes.h>

namespace maskwright {

namespace {

std::vector<uint32_t> label_runs(const cv::Mat& labels) {
  std::vector<uint32_t> runs;
  const uint8_t* last = labels.data + labels.total();
  for (const uint8_t* start = labels.data; start != last;) {
    const uint8_t* end = std::find_if(start, last, [&](uint8_t label) { return label != *start; });
    runs.insert(runs.end(), {*start, static_cast<uint32_t>(end - start)});
    start = end;
  }
  return runs;
}

Evaluation with_figures(Evaluation found, const Classes& classes) {
  Evaluation evaluation = summarize(std::move(found.confusion), classes);
  evaluation.images = found.images;
  evaluation.labelled = std::move(found.labelled);
  return evaluation;
}

class PixelTally : public Tally {
 public:
  PixelTally(const Dataset& dataset, size_t images)
      : dataset_(dataset),
        found_{.task = TaskKind::kUnet,
               .images = static_cast<int64_t>(images),
               .confusion = Confusion(static_cast<int>(dataset.classes.size()))} {}

  void add(int32_t image, Prediction prediction) override {
    const cv::Mat& labels = prediction.labels;
    Confusion own(static_cast<int>(dataset_.classes.size()));
    own.add(read_labels(dataset_, dataset_.images[image]), labels);
    LabelledImage kept{image, labels.size(), own.mean(&PixelFigures::iou), label_runs(labels)};
    const std::lock_guard lock(mutex_);
    found_.labelled.push_back(std::move(kept));
    found_.confusion.add(own);
  }

  Evaluation found() override {
    std::ranges::sort(found_.labelled, {}, &LabelledImage::image);
    return std::move(found_);
  }

  Evaluation scored() override { return with_figures(found(), dataset_.classes); }

 private:
  const Dataset& dataset_;
  std::mutex mutex_;
  Evaluation found_;
};

class Scoring : public TaskScoring {
  std::unique_ptr<Tally> tally(const Dataset& dataset, size_t images,
                               const ScoreOptions& /*options*/,
                               bool /*will_score*/) const override {
    return std::make_unique<PixelTally>(dataset, images);
  }

  Evaluation score(Evaluation found, const Dataset& dataset,
                   const ScoreOptions& /*options*/) const override {
    return with_figures(std::move(found), dataset.classes);
  }

  std::vector<std::string> figure_names(const Spec& /*spec*/) const override {
    const Evaluation blank = summarize(Confusion(1), Classes(1));
    std::vector<std::string> names;
    for (const auto& [name, value] : blank.figures) names.push_back(name);
    return names;
  }

  std::string main_figure(const Spec& /*spec*/) const override { return "mean_iou"; }

  cv::Mat draw_sample(const Arrays& batch, int64_t n, const Classes& /*classes*/,
                      const DrawOptions& options) const override {
    return draw_labels(picture_of_pixels(image_view(batch.at("images"), n)),
                       image_view(batch.at("labels"), n), options);
  }

  std::array<cv::Mat, 2> draw_result(const Evaluation& evaluation, const Dataset& dataset,
                                     int32_t image, const DrawOptions& options) const override {
    const ImageRecord& record = dataset.images[image];
    const cv::Mat pixels = read_picture(record);
    return {draw_labels(pixels, read_labels(dataset, record), options),
            draw_labels(pixels, evaluation.labelled.at(image).labels(), options)};
  }

  std::vector<report::Shape> label_shapes(const Dataset& dataset,
                                          const ImageRecord& image) const override {
    return report::region_shapes(read_labels(dataset, image), dataset.classes,
                                 report::Layer::kLabel);
  }

  report::Page page(const report::Subject& subject) const override {
    return report::segmentation_page(subject);
  }
};

}  // namespace

Evaluation summarize(Confusion confusion, const Classes& classes) {
  Evaluation evaluation{.task = TaskKind::kUnet};
  double right = 0;
  double pixels = 0;
  for (int k = 0; k < confusion.classes; ++k) {
    const PixelFigures one = confusion.figures(k);
    const Figures figures{
        {"iou", one.iou}, {"dice", one.dice}, {"precision", one.precision}, {"recall", one.recall}};
    evaluation.per_class.push_back({classes[k], one.pixels, figures});
    right += static_cast<double>(confusion.at(k, k));
    pixels += static_cast<double>(one.pixels);
  }
  evaluation.figures = {{"mean_iou", confusion.mean(&PixelFigures::iou)},
                        {"mean_dice", confusion.mean(&PixelFigures::dice)},
                        {"foreground_dice", confusion.mean(&PixelFigures::dice, 1)},
                        {"mean_precision", confusion.mean(&PixelFigures::precision)},
                        {"mean_recall", confusion.mean(&PixelFigures::recall)},
                        {"pixel_accuracy", pixels == 0 ? -1 : right / pixels}};
  evaluation.confusion = std::move(confusion);
  return evaluation;
}

const TaskScoring& TaskScoring::unet() {
  static const Scoring part;
  return part;
}

}  // namespace maskwright
