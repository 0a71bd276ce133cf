#pragma once

#include <maskwright/core/model_spec.h>
#include <maskwright/core/ops/tensors.h>

/// Losses over pixels. In all of them:
///   logits  [N, K, H, W] of any float type. One channel stands for two classes and a sigmoid.
///   labels  uint8 [N, H, W]; pixels of kIgnoreLabel count for nothing.
/// Each result is an fp32 scalar: this rank's share of the loss of the batch of all ranks.
namespace maskwright {

/// `cross_entropy`, `dice` or both. class_weights: fp32 [K] on the logits' device.
///
/// Cross-entropy is the mean over pixels, each weighted by its class. Dice is one minus the
/// weighted mean over classes of (2 sum(p t) + 1) / (sum(p) + sum(t) + 1), summed over the batch.
[[nodiscard]] Tensors segmentation_losses(const Tensor& logits, const Tensor& labels,
                                          const Tensor& class_weights, SegmentationLoss kind);

/// The mean KL divergence from the teacher's classes to the student's, both softened by
/// `temperature`, times its square (Hinton et al., 2015).
[[nodiscard]] Tensor segmentation_distillation(const Tensor& logits, const Tensor& teacher_logits,
                                               const Tensor& labels, double temperature = 2);

}  // namespace maskwright
