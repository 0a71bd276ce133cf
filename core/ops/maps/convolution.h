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

struct ConvLayer {
  ConvWeights weights;
  ConvGeometry geometry;
  bool rectify = false;
};

/// The weight and bias that compute the same without BatchNorm. Differentiable.
[[nodiscard]] ConvWeights fold(const ConvWeights& weights, bool transposed);

[[nodiscard]] Tensor activate(const Tensor& x, Activation activation);

/// What saves the fast path a pass over a map. It may ignore any of them.
struct ConvSavings {
  // Holds x, and may be replaced by an alias for x's other readers, whose gradient this layer then
  // adds to its own. It may do so in place, so the alias must go to one of our layers.
  Tensor* shared = nullptr;
  // What x was rounded from, if the gradient passes straight back to it. `shared` then holds this.
  Tensor unrounded;
  // May be given the sums of the output and of its square, fp32 [2, C]. For a bare convolution.
  Tensor* moments = nullptr;
};

/// activation(norm(convolution(x)) + residual) in x's type; `residual` may be undefined.
/// Where `execution()` allows, BatchNorm is folded into the weights and the whole is one kernel.
[[nodiscard]] Tensor convolve(const Tensor& x, const ConvWeights& weights,
                              const ConvGeometry& geometry, const Tensor& residual = {},
                              Activation activation = Activation::kNone,
                              const ConvSavings& savings = {});

}  // namespace maskwright::ops
