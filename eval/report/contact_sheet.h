#pragma once

#include <opencv2/core/mat.hpp>

#include <maskwright/core/spec.h>
#include <maskwright/data/dataset.h>

namespace maskwright {

/// The first augmented samples that training would see, with the targets that the batches carry
/// drawn on them, as one RGB picture. The spec's `auto` values must have been chosen.
[[nodiscard]] cv::Mat contact_sheet(const Spec& spec, const Dataset& dataset);

}  // namespace maskwright
