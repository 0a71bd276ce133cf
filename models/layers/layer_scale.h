#pragma once

#include <maskwright/models/layers/conv.h>

namespace maskwright {

/// A learned factor for each channel of a residual branch (Touvron et al., 2021).
class LayerScale : public torch::nn::Module {
 public:
  LayerScale(int64_t channels, double start);

  /// residual + gamma * last(x). `last` is a 1 x 1 convolution without BatchNorm or activation.
  Tensor forward(Conv& last, const Tensor& x, const Tensor& residual);

  Tensor gamma;
};

}  // namespace maskwright
