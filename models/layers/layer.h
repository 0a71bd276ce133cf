#pragma once

#include <torch/nn/module.h>

#include <maskwright/core/ops/options.h>
#include <maskwright/core/ops/tensors.h>

namespace maskwright {

/// The plain weight and bias that compute what a layer computes in evaluation. fp32.
struct FoldedWeights {
  Tensor weight;
  Tensor bias;
};

/// What Conv and Linear share.
class Layer : public torch::nn::Module {
 public:
  [[nodiscard]] virtual FoldedWeights folded() const;

  /// From now on rounds the input and the folded weights to INT8 steps, and learns `input_range`.
  void enable_qat();

  Tensor weight;
  Tensor bias;         // Undefined where there is none.
  Tensor input_range;  // With QAT: a running mean of the input's largest magnitude. Else undefined.

 protected:
  /// With QAT, these round as the INT8 export will; without it they change nothing.
  Tensor rounded_input(const Tensor& x);
  [[nodiscard]] Tensor rounded_weight(int64_t output_dim) const;
};

}  // namespace maskwright
