#pragma once

#include <maskwright/core/ops/execution.h>
#include <maskwright/core/ops/options.h>

namespace maskwright::ops {

struct ConvGeometry {
  int stride = 1;
  int padding = 0;
  int dilation = 1;
  int groups = 1;
  bool transposed = false;
};

/// BatchNorm's tensors, fp32 [C] each.
struct NormTensors {
  Tensor weight, bias, mean, variance;
  double epsilon = 1e-5;
};

/// fp32, whatever the type of the activations.
struct ConvWeights {
  Tensor weight;
  Tensor bias;       // Undefined where there is none, and with `norm`.
  NormTensors norm;  // Applied with its stored statistics; undefined where there is none.
};

/// The weight and bias that compute the same without BatchNorm. Differentiable.
[[nodiscard]] ConvWeights fold(const ConvWeights& weights, bool transposed);

[[nodiscard]] Tensor activate(const Tensor& x, Activation activation);

/// activation(norm(convolution(x)) + residual) in x's type; `residual` may be undefined.
/// Where `execution()` allows, BatchNorm is folded into the weights and the whole is one kernel.
///
/// `*shared`, which holds x, may be replaced by an alias for x's one other reader. That reader's
/// gradient is then added to in place, which saves a pass, so nothing else may hold on to it.
[[nodiscard]] Tensor convolve(const Tensor& x, const ConvWeights& weights,
                              const ConvGeometry& geometry, const Tensor& residual = {},
                              Activation activation = Activation::kNone, Tensor* shared = nullptr);

}  // namespace maskwright::ops
