#pragma once

#include <maskwright/models/layers/batch_norm.h>

namespace maskwright {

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
  /// shortcut, whose gradient its own is then added to without a pass of its own. That may
  /// happen in place, so only one of our layers may read the alias.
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

}  // namespace maskwright
