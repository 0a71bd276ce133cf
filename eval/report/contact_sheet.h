#pragma once

#include <opencv2/core/mat.hpp>

#include <maskwright/core/spec.h>
#include <maskwright/data/dataset.h>
#include <maskwright/eval/evaluation.h>

namespace maskwright {

/// The first augmented samples that training would see, with the targets that the batches carry
/// drawn on them, as one RGB picture. The spec's `auto` values must have been chosen.
[[nodiscard]] cv::Mat contact_sheet(const Spec& spec, const Dataset& dataset);

/// The first few images that were evaluated, each with its truth and then with the prediction.
[[nodiscard]] cv::Mat prediction_sheet(const Evaluation& evaluation, const Dataset& dataset);

}  // namespace maskwright
