#pragma once

#include <span>
#include <vector>

#include <maskwright/core/predictor.h>
#include <maskwright/runtime/detections.h>

namespace maskwright {

inline constexpr double kDefaultThreshold = 0.5;

/// For each class, the least score of an object that counts: what training chose on the validation
/// set, or kDefaultThreshold if the model stores none.
[[nodiscard]] std::vector<double> thresholds_of(const Predictor& predictor);

/// Removes the detections that score less than their class's threshold.
void keep_confident(Detections& detections, std::span<const double> thresholds);

}  // namespace maskwright
