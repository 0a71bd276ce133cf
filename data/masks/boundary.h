#pragma once

#include <maskwright/data/masks/rle.h>

namespace maskwright {

/// The mask's pixels that lie within 2% of the image's diagonal of its edge or of the image's, with
/// diagonal steps counted as one: what Boundary IoU compares (Cheng et al., 2021).
[[nodiscard]] Rle boundary_of(const Rle& mask);

}  // namespace maskwright
