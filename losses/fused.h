#pragma once

#include <array>

#include <maskwright/core/ops/detection/sampling.h>

// The fast path of the losses in detection.h, which define them.
namespace maskwright::fused {

[[nodiscard]] bool takes(const Tensor& outputs);

/// The means of the cross entropy, and of `weight` times the smooth L1 distance.
[[nodiscard]] std::array<Tensor, 2> anchor_losses(const Tensor& logits, const Tensor& deltas,
                                                  const ops::Samples& anchors, double beta,
                                                  double weight);
[[nodiscard]] std::array<Tensor, 2> box_losses(const Tensor& logits, const Tensor& deltas,
                                               const ops::Samples& rois, double beta,
                                               double weight);

[[nodiscard]] Tensor binary_loss(const Tensor& logits, const Tensor& targets, const Tensor& valid);

}  // namespace maskwright::fused
