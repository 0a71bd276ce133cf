#pragma once

#include <vector>

#include <maskwright/core/ops/execution.h>
#include <maskwright/core/ops/options.h>

namespace maskwright::ops {

/// Pools each box from the pyramid level that suits its size, in one launch each way.
/// levels: [N, C, H, W] each, finest first. boxes: [N, R, 4], x1 y1 x2 y2 in input pixels.
/// Returns channels-last [N * R, C, output_size, output_size]; zeros for a box without area.
[[nodiscard]] Tensor roi_align(const std::vector<Tensor>& levels, const Tensor& boxes,
                               const RoiAlignOptions& options = {});

}  // namespace maskwright::ops
