#pragma once

#include <string>

#include <maskwright/data/masks/rle.h>

namespace maskwright {

/// The mask as an 8-bit grey PNG of 0 and 1, at the cost of the rows that the object spans.
[[nodiscard]] std::string mask_png(const Rle& mask);

}  // namespace maskwright
