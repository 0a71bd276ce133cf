#pragma once

#include <maskwright/core/ops/maps/cast_weights.h>

// Our own 3 x 3 convolution for the CPU. Tensors are packed fp32.
namespace maskwright::ops {

/// Whether it takes such a layer, both ways. It serves a trainer's own passes alone, since it
/// rounds ten times as coarsely as what an export computes.
[[nodiscard]] bool suits_winograd(const Tensor& x, const Tensor& weight,
                                  const ConvGeometry& geometry);

/// convolution(x) + bias + residual, through ReLU if `rectify`. Both addends may be undefined.
[[nodiscard]] Tensor winograd_forward(const Tensor& x, const CastWeights& cast,
                                      const Tensor& residual, bool rectify);

/// The gradient of x, or of the weight.
[[nodiscard]] Tensor winograd_gradient(const Tensor& gradient, const Tensor& x,
                                       const Tensor& weight, bool of_weight);

}  // namespace maskwright::ops
