#pragma once

#include <algorithm>
#include <cstdint>

#include <maskwright/data/masks/rle.h>
#include <maskwright/data/masks/runs.h>

// Intersection over union as COCO defines it: against a crowd, the union is the detection alone.
namespace maskwright {

[[nodiscard]] inline double box_iou(const Box& found, const Box& truth, bool crowd = false) {
  const double width =
      std::min(found.x + found.width, truth.x + truth.width) - std::max(found.x, truth.x);
  const double height =
      std::min(found.y + found.height, truth.y + truth.height) - std::max(found.y, truth.y);
  if (width <= 0 || height <= 0) return 0;
  const double shared = width * height;
  const double found_area = found.width * found.height;
  const double truth_area = truth.width * truth.height;
  return shared / (crowd ? found_area : found_area + truth_area - shared);
}

/// The number of pixels in both masks, which have one size. May give up, with 0, if more than
/// `most_outside` pixels of the first lie outside the second.
[[nodiscard]] uint64_t shared_area(Runs first, Runs second, int64_t most_outside = INT64_MAX);

[[nodiscard]] double mask_iou(Runs found, Runs truth, bool crowd = false);

}  // namespace maskwright
