#pragma once

#include <span>

#include <maskwright/core/ops/options.h>
#include <maskwright/models/onnx_shared.h>

namespace maskwright {

namespace blocks {

/// `ops::roi_align`, recorded. Nothing reads what an empty slot gives.
[[nodiscard]] Tensor roi_align(std::vector<Tensor> levels, const Tensor& boxes,
                               const RoiAlignOptions& options);

}  // namespace blocks

/// Its ONNX form is one RoiAlign on the packed pyramid, so that each box is pooled once.
namespace exporting {

/// levels: [N, C, H, W] each, finest first, all of one type.
Atlas pack_levels(Builder& b, std::span<const Shaped> levels);

/// boxes: FP32 [N, R, 4], within the input. Returns FP32 [N * R, C, S, S].
Value lower_roi_align(Builder& b, const RoiAlignOptions& options, const Atlas& atlas,
                      const Shaped& boxes, GraphKind graph);

}  // namespace exporting

}  // namespace maskwright
