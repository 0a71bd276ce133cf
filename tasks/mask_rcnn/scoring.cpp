#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <numeric>

#include <maskwright/data/image/image.h>
#include <maskwright/data/image/pixels.h>
#include <maskwright/data/outline.h>
#include <maskwright/data/reading.h>
#include <maskwright/eval/measure.h>
#include <maskwright/eval/task_scoring.h>
#include <maskwright/tasks/mask_rcnn/page.h>
#include <maskwright/tasks/mask_rcnn/scenes.h>

namespace maskwright {

namespace {

// An object's mask over a batch's image of `size`, read as core/batch_layout.h says.
Rle mask_of(const MaskHeader& header, const OutlinePool& words, cv::Size size) {
  const Outline outline{static_cast<uint64_t>(header.offset), static_cast<uint32_t>(header.words),
                        header.kind};
  if (header.kind == MaskKind::kRuns) {
    const std::span<const uint32_t> totals = words_of(outline, words);
    Rle runs{header.height, header.width, std::vector<uint32_t>(totals.size())};
    std::adjacent_difference(totals.begin(), totals.end(), runs.counts.begin());
    // OpenCV counts from the pixels' centres.
    const cv::Matx23d to_outline(header.scale_x, 0, header.shift_x + (header.scale_x - 1) / 2, 0,
                                 header.scale_y, header.shift_y + (header.scale_y - 1) / 2);
    cv::Mat placed;
    cv::warpAffine(rle_to_bitmap(runs), placed, to_outline, size,
                   cv::INTER_NEAREST | cv::WARP_INVERSE_MAP);
    return bitmap_to_rle(placed);
  }
  std::vector<std::vector<float>> parts = polygons_of(outline, words);
  for (std::vector<float>& part : parts) {
    for (size_t i = 0; i + 1 < part.size(); i += 2) {
      part[i] = (part[i] - header.shift_x) / header.scale_x;
      part[i + 1] = (part[i + 1] - header.shift_y) / header.scale_y;
    }
  }
  OutlinePool pool;
  const Outline placed = append_outline(parts, pool);
  return outline_to_rle(placed, pool, size.height, size.width);
}

cv::Mat draw_targets(const Arrays& batch, int64_t n, const Classes& classes,
                     const DrawOptions& options) {
  const cv::Mat image = picture_of_pixels(image_view(batch.at("images"), n));
  const int64_t slots = batch.at("labels").shape[1];
  const auto batch_words = batch.at("mask_words").as<const uint32_t>();
  const OutlinePool words(batch_words.begin(), batch_words.end());
  Dataset sample{.classes = classes};
  sample.classes.push_back({.name = "crowd"});
  for (int64_t slot = n * slots; slot < (n + 1) * slots; ++slot) {
    const int32_t label = batch.at("labels").as<const int32_t>()[slot];
    if (label == 0) break;
    const auto box = batch.at("boxes").as<const float>().subspan(4 * slot, 4);
    const MaskHeader& header = batch.at("mask_headers").as<const MaskHeader>()[slot];
    Object object{
        .box = {box[0], box[1], box[2] - box[0], box[3] - box[1]},
        .category = label == kCrowdLabel ? static_cast<int32_t>(classes.size()) : label - 1};
    if (header.kind != MaskKind::kNone) {
      object.outline = append_outline(mask_of(header, words, image.size()), sample.outlines);
    }
    sample.objects.push_back(object);
  }
  sample.images.push_back({.height = image.rows,
                           .width = image.cols,
                           .object_count = static_cast<uint32_t>(sample.objects.size())});
  return draw_truth(image, sample, sample.images.front(), options);
}

Evaluation with_figures(Evaluation found, CocoScores scores, const Classes& classes) {
  Evaluation evaluation = summarize(std::move(scores), classes);
  evaluation.images = found.images;
  evaluation.detections = std::move(found.detections);
  return evaluation;
}

/// Detections are measured as they come, while the model runs on.
class ObjectTally : public Tally {
 public:
  ObjectTally(const Dataset& dataset, size_t images, const ScoreOptions& options, bool will_score)
      : dataset_(dataset), options_(options), found_(images), measured_(images) {
    if (will_score) measurer_.emplace(dataset, options);
  }

  void add(int32_t image, Prediction prediction) override {
    found_[image] = std::move(prediction.detections);
    for (Detection& detection : found_[image]) {
      detection.image = image;
      if (measurer_) measurer_->add(detection, measured_[image]);
    }
  }

  Evaluation found() override {
    Evaluation all{.images = std::ssize(found_)};
    for (Detections& detections : found_) {
      std::ranges::move(detections, std::back_inserter(all.detections));
      detections = Detections();
    }
    return all;
  }

  Evaluation scored() override {
    return with_figures(found(), score(dataset_, measured_.size(), measured_, options_),
                        dataset_.classes);
  }

 private:
  const Dataset& dataset_;
  ScoreOptions options_;
  std::optional<Measurer> measurer_;
  std::vector<Detections> found_;
  std::vector<Measurements> measured_;
};

class Scoring : public TaskScoring {
  std::unique_ptr<Tally> tally(const Dataset& dataset, size_t images, const ScoreOptions& options,
                               bool will_score) const override {
    return std::make_unique<ObjectTally>(dataset, images, options, will_score);
  }

  Evaluation score(Evaluation found, const Dataset& dataset,
                   const ScoreOptions& options) const override {
    CocoScores scores = maskwright::score(dataset, found.images, found.detections, options);
    return with_figures(std::move(found), std::move(scores), dataset.classes);
  }

  std::vector<std::string> figure_names(const Spec& spec) const override {
    std::vector<std::string> names;
    for (const std::string name : kApNames) {
      names.push_back(name);
      if (spec.model.include_mask) names.push_back("mask_" + name);
      if (spec.model.include_mask && spec.evaluate.boundary) names.push_back("boundary_" + name);
    }
    return names;
  }

  std::string main_figure(const Spec& spec) const override {
    return spec.model.include_mask ? "mask_AP" : "AP";
  }

  cv::Mat draw_sample(const Arrays& batch, int64_t n, const Classes& classes,
                      const DrawOptions& options) const override {
    return draw_targets(batch, n, classes, options);
  }

  std::array<cv::Mat, 2> draw_result(const Evaluation& evaluation, const Dataset& dataset,
                                     int32_t image, const DrawOptions& options) const override {
    const ImageRecord& record = dataset.images[image];
    const cv::Mat pixels = read_picture(record);
    const auto [first, end] = std::equal_range(
        evaluation.detections.begin(), evaluation.detections.end(), Detection{.image = image},
        [](const Detection& a, const Detection& b) { return a.image < b.image; });
    return {draw_truth(pixels, dataset, record, options),
            draw_detections(pixels, {first, end}, dataset.classes, options)};
  }

  std::vector<report::Shape> label_shapes(const Dataset& dataset,
                                          const ImageRecord& image) const override {
    return report::object_shapes(dataset, image);
  }

  report::Page page(const report::Subject& subject) const override {
    return report::detection_page(subject);
  }
};

}  // namespace

const TaskScoring& TaskScoring::mask_rcnn() {
  static const Scoring part;
  return part;
}

}  // namespace maskwright
