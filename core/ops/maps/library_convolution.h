#pragma once

#include <maskwright/core/ops/maps/cast_weights.h>

// Convolutions by cuDNN, cuBLAS and their kin on the CPU. Tensors are packed and of one type.
namespace maskwright::ops {

/// Whether the layer is 1 x 1, or its kernel covers its input.
[[nodiscard]] bool is_matrix_product(const Tensor& x, const Tensor& weight, const ConvGeometry& g);

/// convolution(x) + bias + residual, through ReLU if `rectify`. Both addends may be undefined.
[[nodiscard]] Tensor library_forward(const Tensor& x, const CastWeights& cast,
                                     const ConvGeometry& g, const Tensor& residual, bool rectify);

/// The gradient of x, or of the weight.
[[nodiscard]] Tensor library_gradient(const Tensor& gradient, const Tensor& x, const Tensor& weight,
                                      const ConvGeometry& g, bool of_weight);

/// Adds the gradient of a 1 x 1 layer's input to `sum`.
void add_input_gradient(const Tensor& gradient, const Tensor& weight, const Tensor& sum);

}  // namespace maskwright::ops
