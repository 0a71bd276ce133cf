#include <ATen/ATen.h>

#include <maskwright/losses/detection.h>
#include <maskwright/losses/fused.h>

namespace maskwright {
namespace {

enum Draw : uint64_t { kAnchors = 1, kRois = 2, kMovedRois = 3 };

Tensor share_of(const Tensor& valid) {
  return global_count(valid.sum(at::kFloat)).clamp_min(1).reciprocal();
}

// Sums over the rows where `counted`; the others hold what padding made, and may not be finite.
Tensor sum_where(const Tensor& counted, const Tensor& values) {
  return at::where(counted, values, 0).sum();
}

Tensor smooth_l1(const Tensor& deltas, const Tensor& targets, double beta) {
  return beta > 0 ? at::smooth_l1_loss(deltas, targets, at::Reduction::None, beta)
                  : (deltas - targets).abs();
}

// One minus the generalized IoU of the moved boxes and their objects. All are [R, 4]; gives [R, 1].
Tensor giou_loss(const Tensor& deltas, const Tensor& boxes, const Tensor& objects,
                 const std::array<double, 4>& weights) {
  const auto scaled = [&](int first) {
    return at::stack({deltas.select(1, first) / weights.at(first),
                      deltas.select(1, first + 1) / weights.at(first + 1)},
                     1);
  };
  const Tensor old_size = boxes.narrow(1, 2, 2) - boxes.narrow(1, 0, 2);
  const Tensor size = scaled(2).clamp_max(kMaxLogScale).exp() * old_size;
  const Tensor low = boxes.narrow(1, 0, 2) + (scaled(0) + 0.5) * old_size - size / 2;
  const Tensor high = low + size;
  const Tensor object_low = objects.narrow(1, 0, 2);
  const Tensor object_high = objects.narrow(1, 2, 2);
  const auto area = [](const Tensor& sides) {
    return sides.narrow(1, 0, 1) * sides.narrow(1, 1, 1);
  };
  const Tensor shared =
      area((at::minimum(high, object_high) - at::maximum(low, object_low)).clamp_min(0));
  const Tensor joined = area(size) + area(object_high - object_low) - shared + 1e-7;
  const Tensor hull = area(at::maximum(high, object_high) - at::minimum(low, object_low)) + 1e-7;
  return 2 - shared / joined - joined / hull;
}

}  // namespace

ops::Samples sample_anchors(const Tensor& anchors, const ops::Objects& objects,
                            const RpnSpec& spec) {
  return ops::sample_boxes(
      anchors, objects,
      {.samples = spec.anchors_per_image,
       .max_positives = static_cast<int>(spec.anchors_per_image * spec.positive_fraction),
       .positive_iou = static_cast<float>(spec.positive_iou),
       .negative_iou_high = static_cast<float>(spec.negative_iou),
       .keep_best = true,
       .salt = kAnchors});
}

int mask_slots(const ModelSpec& spec) {
  return std::max(1, static_cast<int>(spec.rois_per_image * spec.box_head.foreground_fraction));
}

ops::Samples sample_rois(const Tensor& proposals, const ops::Objects& objects,
                         const ModelSpec& spec, const DeltaWeights& weights) {
  const BoxHeadSpec& head = spec.box_head;
  return ops::sample_boxes(at::cat({proposals, objects.boxes}, 1), objects,
                           {.samples = spec.rois_per_image,
                            .max_positives = mask_slots(spec),
                            .positive_iou = static_cast<float>(head.foreground_iou),
                            .negative_iou_high = static_cast<float>(head.background_iou_high),
                            .negative_iou_low = static_cast<float>(head.background_iou_low),
                            .weights = weights,
                            .salt = kRois});
}

ops::Samples match_rois(const Tensor& boxes, const ops::Objects& objects, const ModelSpec& spec,
                        const DeltaWeights& weights, double iou) {
  return ops::sample_boxes(boxes, objects,
                           {.samples = spec.rois_per_image,
                            .max_positives = mask_slots(spec),
                            .positive_iou = static_cast<float>(iou),
                            .negative_iou_high = static_cast<float>(iou),
                            .weights = weights,
                            .salt = kMovedRois});
}

Tensors rpn_losses(const Tensor& logits, const Tensor& deltas, const ops::Samples& anchors,
                   const RpnSpec& spec) {
  if (fused::takes(logits)) {
    const auto [objectness, box] =
        fused::anchor_losses(logits, deltas, anchors, spec.smooth_l1_beta, spec.box_loss_weight);
    return {{"rpn_objectness", objectness}, {"rpn_box", box}};
  }
  const Tensor valid = anchors.labels >= 0;
  const Tensor positive = anchors.labels > 0;
  const Tensor share = share_of(valid);
  const Tensor errors = at::binary_cross_entropy_with_logits(logits, positive.to(at::kFloat), {},
                                                             {}, at::Reduction::None);
  const Tensor distances = smooth_l1(deltas, anchors.target_deltas, spec.smooth_l1_beta);
  return {
      {"rpn_objectness", sum_where(valid, errors) * share},
      {"rpn_box", sum_where(positive.unsqueeze(2), distances) * (share * spec.box_loss_weight)}};
}

Tensors box_losses(const Tensor& logits, const Tensor& deltas, const ops::Samples& rois,
                   const BoxHeadSpec& spec) {
  if (fused::takes(deltas) && spec.loss != BoxLoss::kGiou) {
    const auto [label, box] =
        fused::box_losses(logits, deltas, rois, spec.smooth_l1_beta, spec.box_loss_weight);
    return {{"class", label}, {"box", box}};
  }
  const Tensor labels = rois.labels.view({-1, 1});
  const Tensor valid = labels >= 0;
  const Tensor classes = labels.clamp_min(0);
  const Tensor share = share_of(valid);
  const Tensor likelihoods = at::log_softmax(logits, 1, at::kFloat).gather(1, classes);
  const Tensor own = deltas.unflatten(1, {-1, 4})
                         .gather(1, classes.unsqueeze(2).expand({-1, 1, 4}))
                         .squeeze(1)
                         .to(at::kFloat);
  const Tensor distances =
      spec.loss == BoxLoss::kGiou
          ? giou_loss(own, rois.boxes.view({-1, 4}), rois.target_boxes.view({-1, 4}),
                      spec.delta_weights)
          : smooth_l1(own, rois.target_deltas.view({-1, 4}), spec.smooth_l1_beta);
  return {{"class", sum_where(valid, likelihoods) * -share},
          {"box", sum_where(labels > 0, distances) * (share * spec.box_loss_weight)}};
}

Tensor binary_loss(const Tensor& logits, const Tensor& targets, const Tensor& valid) {
  if (fused::takes(logits) && !targets.requires_grad())
    return fused::binary_loss(logits, targets, valid);
  const Tensor errors =
      at::binary_cross_entropy_with_logits(logits, targets, {}, {}, at::Reduction::None);
  return sum_where(valid.flatten(), errors.reshape({valid.numel(), -1}).mean(1)) * share_of(valid);
}

Tensor class_distillation_loss(const Tensor& logits, const Tensor& teacher_logits,
                               const Tensor& valid) {
  const Tensor wanted = at::log_softmax(teacher_logits, 1, at::kFloat);
  const Tensor divergence =
      (wanted.exp() * (wanted - at::log_softmax(logits, 1, at::kFloat))).sum(1);
  return sum_where(valid, divergence) * share_of(valid);
}

}  // namespace maskwright
