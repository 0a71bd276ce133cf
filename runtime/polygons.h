#pragma once

#include <vector>

#include <maskwright/data/masks/rle.h>

namespace maskwright {

/// The outer outline of each part of a mask, as x0 y0 x1 y1 ..., where pixel i spans [i, i + 1).
/// They have few enough points to correct by hand, and keep the part's area. Holes are filled.
[[nodiscard]] std::vector<std::vector<float>> polygons_of(const Rle& mask);

}  // namespace maskwright
