#pragma once

#include <maskwright/core/ops/execution.h>

namespace maskwright::ops {

/// A 1 x 1 layer for each ROI's own class alone. quarters: [R, 4 C, S, S], the four pixels that
/// each pixel becomes, with C a multiple of 8. weight: fp32 [K, C, 1, 1]. labels: int64 [R], below
/// K. Returns fp32 [R, 2 S, 2 S].
[[nodiscard]] Tensor own_logits(const Tensor& quarters, const Tensor& weight, const Tensor& bias,
                                const Tensor& labels);

}  // namespace maskwright::ops
