#pragma once

#include <torch/nn/module.h>

#include <maskwright/core/ops/tensors.h>

namespace maskwright {

/// Normalizes the channels of each pixel or row. Pruning takes the same channels from it as from
/// its input; that moves the mean and the variance of the rest, which retraining makes up for.
class LayerNorm : public torch::nn::Module {
 public:
  explicit LayerNorm(int64_t channels, double epsilon = 1e-6);

  /// x: [N, C, H, W] or [R, C].
  Tensor forward(const Tensor& x);

  double epsilon;
  Tensor weight, bias;
};

}  // namespace maskwright
