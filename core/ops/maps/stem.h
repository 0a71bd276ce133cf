#pragma once

#include <maskwright/core/ops/maps/convolution.h>

// A 7 x 7 layer of stride 2 on an image, whose few channels would waste the tensor cores' width.
namespace maskwright::ops {

/// Whether `layer` is one, and `execution()` lets `convolve_stem` take it.
[[nodiscard]] bool is_stem(const Tensor& images, const ConvLayer& layer);

[[nodiscard]] Tensor convolve_stem(const Tensor& images, const ConvLayer& layer,
                                   const Tensor& residual);

/// The layer and a max pool of side 3, stride 2 and padding 1 as one kernel, or undefined.
[[nodiscard]] Tensor pooled_stem(const Tensor& images, const ConvLayer& layer);

}  // namespace maskwright::ops
