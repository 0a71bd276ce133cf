#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <maskwright/data/dataset.h>
#include <maskwright/runtime/detections.h>

namespace maskwright {

inline constexpr int kIouSteps = 10;      // IoU 0.50, 0.55, ..., 0.95.
inline constexpr int kRecallSteps = 101;  // Recall 0, 0.01, ..., 1.

/// COCO's twelve figures. One that no object counts towards is -1, as in pycocotools.
using ApFigures = std::array<double, 12>;
inline constexpr std::array<const char*, 12> kApNames = {"AP",       "AP50", "AP75",   "APs",
                                                         "APm",      "APl",  "ARmax1", "ARmax10",
                                                         "ARmax100", "ARs",  "ARm",    "ARl"};

struct ClassAp {
  int64_t objects = 0;  // Not counting crowds. Without any, the figures are -1 and the curves 0.
  ApFigures figures{};
  /// [IoU step][recall step] over all sizes: the best precision at that recall or more.
  std::array<std::array<double, kRecallSteps>, kIouSteps> precision{};
};

/// The scores of boxes, or of masks.
struct ApScores {
  ApFigures figures{};
  std::vector<ClassAp> classes;  // One for each of Dataset::classes.
};

struct CocoScores {
  ApScores boxes;
  std::optional<ApScores> masks;
  std::optional<ApScores> boundaries;
};

struct ScoreOptions {
  int max_detections = 100;  // For each image and class. It stands for the 100 of ARmax100 too.
  bool masks = true;
  bool boundaries = false;  // With masks: also Boundary AP (Cheng et al., 2021).
};

/// What pycocotools' COCOeval gives. Detections may come in any order; of two with one score, on
/// one image, the earlier ranks higher.
[[nodiscard]] CocoScores score(const Dataset& truth, const Detections& detections,
                               const ScoreOptions& options = {});

}  // namespace maskwright
