#pragma once

#include <torch/nn/module.h>

#include <maskwright/core/ops/tensors.h>

namespace maskwright {

/// Normalizes each group of channels over the whole map. Pruning keeps the number of groups and
/// narrows all alike; that moves their statistics, which retraining makes up for.
class GroupNorm : public torch::nn::Module {
 public:
  GroupNorm(int64_t groups, int64_t channels, double epsilon = 1e-5);

  /// x: [N, C, H, W] or [R, C].
  Tensor forward(const Tensor& x);

  int64_t groups;
  double epsilon;
  Tensor weight, bias;
};

}  // namespace maskwright
