#pragma once

#include <opencv2/core.hpp>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <maskwright/core/spec.h>
#include <maskwright/eval/confusion.h>
#include <maskwright/eval/score.h>
#include <maskwright/runtime/detections.h>

namespace maskwright {

/// Fractions by name, in the order that they are shown. One that cannot be measured is -1.
using Figures = std::vector<std::pair<std::string, double>>;

struct ClassFigures {
  Category category;
  int64_t count = 0;  // Objects, or pixels, in the truth.
  Figures figures;    // AP AP50 AP75 ARmax100 and their mask_ twins; or iou dice precision recall.
};

/// What UNet made of one image.
struct LabelledImage {
  int32_t image = 0;  // An index into Dataset::images.
  cv::Size size;
  double mean_iou = -1;        // Over the classes in this image's truth or prediction.
  std::vector<uint32_t> runs;  // Row by row: a label, its length, the next label, and so on.

  /// The predicted labels, CV_8UC1 at the image's size.
  [[nodiscard]] cv::Mat labels() const;
};

/// How good a model is on a data set.
struct Evaluation {
  TaskKind task = TaskKind::kMaskRcnn;
  int64_t images = 0;  // The first so many of the data set were scored.
  double seconds = 0;  // From the first image read to the figures.

  /// Mask R-CNN: kApNames, and the same with mask_ in front if the model has masks.
  /// UNet: mean_iou, mean_dice, foreground_dice, mean_precision, mean_recall, pixel_accuracy.
  Figures figures;
  std::vector<ClassFigures> per_class;  // One for each of Dataset::classes.

  // Mask R-CNN.
  Detections detections;  // Image by image, best first.
  CocoScores scores;

  // UNet.
  Confusion confusion;
  std::vector<LabelledImage> labelled;  // Image by image.

  Origins origins;  // The model, the spec and the data, which `write_figures` will not replace.

  [[nodiscard]] std::optional<double> figure(std::string_view name) const;
};

/// Fill in the figures.
[[nodiscard]] Evaluation summarize(CocoScores scores, const Classes& classes);
[[nodiscard]] Evaluation summarize(Confusion confusion, const Classes& classes);

/// The figures as text for a terminal, in per cent.
[[nodiscard]] std::string format_table(const Evaluation& evaluation);

/// One flat JSON object of the figures, with `per_class`.
void write_figures(const std::filesystem::path& file, const Evaluation& evaluation);

}  // namespace maskwright
