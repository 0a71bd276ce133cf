#pragma once

#include <optional>
#include <vector>

#include <maskwright/core/ops/detection/boxes.h>
#include <maskwright/core/ops/options.h>

namespace maskwright::ops {

/// Where to pool: a level and a grid of bins for each of [N, R] slots.
struct Windows {
  Tensor levels;
  Tensor grids;
  int size = 0;
  int samples = 0;
  float margin = 0;
  // int64 [N * R], a permutation: the row that each slot is pooled to. Undefined keeps their order.
  Tensor rows;
  std::optional<int64_t> kept;  // Without gradients: only so many rows are made.
};

/// The windows of `roi_align`, on the first `level_count` levels.
[[nodiscard]] Windows box_windows(const Tensor& boxes, int64_t level_count,
                                  const RoiAlignOptions& options);

/// The `size` by `size` pixels around the cells of some anchors, with zeros beyond the map: all
/// that a convolution of that size reads for them. indices: int64 [N, R]; -1 gives zeros.
[[nodiscard]] Windows anchor_windows(const Anchors& anchors, const Tensor& indices, int size);

/// Pools up to four sets of windows. One launch makes the pyramid's whole gradient for all of them,
/// and reads no gradient of an empty slot.
[[nodiscard]] std::vector<Tensor> pool(const std::vector<Tensor>& levels,
                                       const std::vector<Windows>& sets);

}  // namespace maskwright::ops
