#pragma once

#include <maskwright/core/model_spec.h>
#include <maskwright/core/ops/detection/sampling.h>
#include <maskwright/core/ops/tensors.h>

/// Mask R-CNN's targets and its five losses. Each loss is an fp32 scalar: this rank's sum, divided
/// by the number of samples on all ranks.
namespace maskwright {

/// anchors: [T, 4].
[[nodiscard]] ops::Samples sample_anchors(const Tensor& anchors, const ops::Objects& objects,
                                          const RpnSpec& spec);

/// proposals: [N, P, 4]. The objects' own boxes are candidates too.
[[nodiscard]] ops::Samples sample_rois(const Tensor& proposals, const ops::Objects& objects,
                                       const ModelSpec& spec, const DeltaWeights& weights);

/// Samples a cascade's moved boxes [N, S, 4] anew: they are objects from `iou` on, and background
/// below.
[[nodiscard]] ops::Samples match_rois(const Tensor& boxes, const ops::Objects& objects,
                                      const ModelSpec& spec, const DeltaWeights& weights,
                                      double iou);

/// The most positives among an image's ROIs. They come first, and feed the mask head.
[[nodiscard]] int mask_slots(const ModelSpec& spec);

/// `rpn_objectness` and `rpn_box`. logits: [N, S] and deltas: [N, S, 4], of the sampled anchors.
[[nodiscard]] Tensors rpn_losses(const Tensor& logits, const Tensor& deltas,
                                 const ops::Samples& anchors, const RpnSpec& spec);

/// `class` and `box`. logits: [N * S, K + 1]. deltas: [N * S, 4 (K + 1)].
[[nodiscard]] Tensors box_losses(const Tensor& logits, const Tensor& deltas,
                                 const ops::Samples& rois, const BoxHeadSpec& spec);

/// Binary cross-entropy, as the mean over the valid rows. logits, targets: [N, R, ...]. valid: [N,
/// R].
[[nodiscard]] Tensor binary_loss(const Tensor& logits, const Tensor& targets, const Tensor& valid);

/// How far the class probabilities lie from a teacher's. Both logits: [R, K + 1]. valid: [R].
[[nodiscard]] Tensor class_distillation_loss(const Tensor& logits, const Tensor& teacher_logits,
                                             const Tensor& valid);

}  // namespace maskwright
