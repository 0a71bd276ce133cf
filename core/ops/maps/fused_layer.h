#pragma once

#include <maskwright/core/ops/differentiable.h>
#include <maskwright/core/ops/maps/tiled_convolution.h>

namespace maskwright::ops {

/// Whether any of them needs a gradient.
[[nodiscard]] bool trains(const ConvWeights& weights);

/// A layer on its input, and its backward pass, whichever kernel makes its output. Both of the
/// weight's first sizes are multiples of 8, and a transposed convolution has no BatchNorm.
class FusedLayer {
 public:
  /// unrounded: as in `ConvSavings`.
  FusedLayer(const Tensor& input, ConvLayer layer, const Tensor& unrounded = {});

  /// x in 8 bits, if this layer wants that and the one before has left it in its gate.
  [[nodiscard]] Float8 take_rounded_input() const;

  /// Whether the output's `SignBits` would be of use.
  [[nodiscard]] bool wants_bits(const Tensor& residual) const;

  struct Output {
    TiledOutputs made;             // Only `y` must be defined.
    Tensor residual;               // What was added, if anything.
    bool coarse_residual = false;  // It has half the size; then the layer has no ReLU.
  };

  /// Gives `y` its autograd node. shared: as in `ConvSavings`.
  [[nodiscard]] Tensor attach(const Output& output, Tensor* shared = nullptr) const;

  Tensor x;  // Packed.
  CastWeights cast;
  bool fp8 = false;

 private:
  ConvLayer layer_;
  Tensor source_;  // What gets the gradient of x.
  bool tiled_gradient_ = false;
};

}  // namespace maskwright::ops
