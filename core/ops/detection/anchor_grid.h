#pragma once

#include <maskwright/core/ops/detection/boxes.h>
#include <maskwright/core/ops/kernels/proposals.h>

namespace maskwright::ops {

/// The numbering of the anchors, as the kernels take it.
inline kernels::AnchorGrid grid_of(const Anchors& anchors) {
  kernels::AnchorGrid grid;
  grid.levels = static_cast<int>(anchors.levels.size());
  grid.shapes = static_cast<int>(anchors.levels.at(0).sizes.size());
  TORCH_CHECK(grid.levels <= kernels::kMaxLevels && grid.shapes <= kernels::kMaxAnchorShapes,
              "anchors: got ", grid.levels, " levels of ", grid.shapes, " shapes, want at most ",
              kernels::kMaxLevels, " of ", kernels::kMaxAnchorShapes);
  for (int level = 0; level < grid.levels; ++level) {
    const auto [height, width] = anchors.sizes.at(level);
    grid.width[level] = width;
    grid.first[level + 1] = grid.first[level] + height * width * grid.shapes;
  }
  return grid;
}

}  // namespace maskwright::ops
