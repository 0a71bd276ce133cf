#pragma once

#include <maskwright/core/ops/maps/convolution.h>

namespace maskwright::ops {

/// relu(convolution(x) + bias + residual) as one cuDNN call; `residual` may be undefined. Gives an
/// undefined tensor for a layer that cuDNN has no such kernel for, and on a GPU where a first trial
/// does not give what the plain layers give.
[[nodiscard]] Tensor cudnn_rectified(const Tensor& x, const ConvWeights& cast,
                                     const ConvGeometry& geometry, const Tensor& residual);

}  // namespace maskwright::ops
