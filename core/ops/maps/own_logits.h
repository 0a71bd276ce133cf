#pragma once

#include <maskwright/core/ops/maps/convolution.h>

namespace maskwright::ops {

/// A 2 x 2 deconvolution of stride 2 with ReLU, then a 1 x 1 layer for each ROI's own class alone.
/// x: [R, inputs, S, S]. Both layers have a bias, and between them is a multiple of 8 channels.
/// labels: int64 [R]. Returns fp32 [R, 2 S, 2 S].
[[nodiscard]] Tensor own_logits(const Tensor& x, const ConvWeights& upsample,
                                const ConvWeights& last, const Tensor& labels);

}  // namespace maskwright::ops
