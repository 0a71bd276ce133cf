#pragma once

#include <maskwright/core/ops/execution.h>

namespace maskwright::ops {

/// Rounds to the INT8 steps of `range`, which is one number or broadcasts over `x`; a range of 0
/// leaves the values as they are. The gradient passes as if there were no rounding.
/// `covers` promises that no value lies beyond its range, which allows one fused pass.
[[nodiscard]] Tensor round_to_int8(const Tensor& x, const Tensor& range, bool covers);

}  // namespace maskwright::ops
