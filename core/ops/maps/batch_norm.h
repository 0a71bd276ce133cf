#pragma once

#include <maskwright/core/ops/maps/convolution.h>

namespace maskwright::ops {

/// activation(norm(x) + residual) on the batch's statistics, which also update the stored ones.
/// With `execution().sync_bn` the batch is that of all ranks.
/// x: [N, C, H, W]. valid: bool [N] or undefined; the other images count for nothing and give
/// zeros. moments: those of x, as `convolve` may give them, if `wants_moments`.
[[nodiscard]] Tensor batch_norm(const Tensor& x, const NormTensors& norm, double momentum,
                                const Tensor& residual = {},
                                Activation activation = Activation::kNone, const Tensor& valid = {},
                                const Tensor& moments = {});

[[nodiscard]] bool wants_moments(const Tensor& valid);

}  // namespace maskwright::ops
