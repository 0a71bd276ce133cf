#pragma once

#include <torch/nn/module.h>

#include <memory>

#include <maskwright/core/ops/execution.h>
#include <maskwright/core/ops/options.h>

/// The blocks that hold weights. A network made of these and of those in blocks.h trains on the
/// fast path, prunes and exports. A layer's width is its tensors' shape and nothing else, so
/// loading a pruned checkpoint is all it takes to narrow a network.
namespace maskwright {

namespace ops {
struct NormTensors;
}

/// The plain weight and bias that compute what a layer computes in evaluation. fp32.
struct FoldedWeights {
  Tensor weight;
  Tensor bias;
};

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

struct ConvOptions {
  int64_t in = 0;
  int64_t out = 0;
  int kernel = 1;
  int stride = 1;
  int padding = -1;  // -1 pads so that the size changes by the stride alone.
  int dilation = 1;
  int groups = 1;           // groups == in == out is depthwise.
  bool transposed = false;  // The weight is then [in, out, k, k].
  bool norm = false;        // BatchNorm; without it the layer has a bias.
  Activation activation = Activation::kNone;
  NormOptions norm_options;
};

/// activation(norm(convolution(x)) + residual). Weights start as He normal over the outputs.
class Conv : public Layer {
 public:
  explicit Conv(const ConvOptions& options);

  /// x: [N, C, H, W]. valid: bool [N]; the other rows stay out of BatchNorm's statistics.
  Tensor forward(const Tensor& x, const Tensor& residual = {}, const Tensor& valid = {});

  /// `forward(x)` for a residual block's first layer: it may replace x by an alias for the
  /// shortcut, whose gradient its own is then added to without a pass of its own.
  Tensor forward_beside_shortcut(Tensor& x);

  /// The outputs for some cells alone, given the pixels around each: [R, C, k, k] to [R, out, 1,
  /// 1]. For training; it is not recorded.
  Tensor forward_windows(const Tensor& windows);

  [[nodiscard]] FoldedWeights folded() const override;
  /// As built, with the padding worked out. Read widths from `weight`, which pruning changes.
  [[nodiscard]] const ConvOptions& options() const { return options_; }

  std::shared_ptr<BatchNorm> norm;  // Null where there is none.

 private:
  Tensor compute(const Tensor& x, int padding, const Tensor& residual, const Tensor& valid,
                 Tensor* shared = nullptr);

  ConvOptions options_;
};

struct LinearOptions {
  int64_t in = 0;
  int64_t out = 0;
  int side = 0;  // Above 0, the input is [R, in, side, side] and the weight [out, in, side, side].
  Activation activation = Activation::kNone;
};

class Linear : public Layer {
 public:
  explicit Linear(const LinearOptions& options);

  /// Returns [R, out].
  Tensor forward(const Tensor& x);

 private:
  Activation activation_;
};

}  // namespace maskwright
