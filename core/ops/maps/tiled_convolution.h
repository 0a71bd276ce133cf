#pragma once

#include <maskwright/core/ops/maps/convolution.h>

// Our own convolution for Hopper. Tensors are packed bf16.
namespace maskwright::ops {

/// Whether it takes such a layer, both ways, on a map like `x`.
[[nodiscard]] bool can_tile(const Tensor& x, const Tensor& weight, const ConvGeometry& geometry);

/// Whether a layer that it takes would gain from 8 bits.
[[nodiscard]] bool suits_fp8(const Tensor& x, const Tensor& weight);

/// convolution(x) + bias + residual, through ReLU if `rectify`. Both addends may be undefined.
[[nodiscard]] Tensor tiled_forward(const Tensor& x, const ConvWeights& cast, const Tensor& residual,
                                   bool rectify, bool fp8);

/// The gradient of the input, added in place to `so_far`, and zero where `gate` is not above 0.
/// Both may be undefined.
[[nodiscard]] Tensor tiled_input_gradient(const Tensor& gradient, const Tensor& weight,
                                          const Tensor& so_far, const Tensor& gate, bool fp8);

}  // namespace maskwright::ops
