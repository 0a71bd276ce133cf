#pragma once

#include <maskwright/models/layers/layer.h>

namespace maskwright {

namespace ops {
struct NormTensors;
}

struct NormOptions {
  double epsilon = 1e-5;
  double momentum = 0.1;
};

class BatchNorm : public torch::nn::Module {
 public:
  explicit BatchNorm(int64_t channels, const NormOptions& options = {});

  /// x: [N, C, H, W].
  Tensor forward(const Tensor& x, Activation activation = Activation::kNone);

  /// Keeps the stored statistics in training too; scale and shift train only if `train_affine`.
  void freeze(bool train_affine = false);
  [[nodiscard]] bool uses_batch_statistics() const { return is_training() && !frozen_; }
  /// A factor and a term for each channel.
  [[nodiscard]] FoldedWeights folded() const;
  [[nodiscard]] ops::NormTensors tensors() const;

  NormOptions options;
  Tensor weight, bias, running_mean, running_var;

 private:
  bool frozen_ = false;
};

}  // namespace maskwright
