#include <ATen/ATen.h>

#include <maskwright/core/batch_layout.h>
#include <maskwright/core/ops/execution.h>
#include <maskwright/losses/segmentation.h>

namespace maskwright {
namespace {

constexpr double kDiceSmoothing = 1;  // Gives a class that the batch lacks a score and a gradient.
constexpr double kLeastDivisor = 1e-12;  // A batch with nothing to count has a loss of 0.

/// fp32 logits with a plane for each class: the layout in which sums over pixels are fast.
Tensor class_planes(const Tensor& logits) {
  const Tensor planes =
      logits.to(at::kFloat, false, false, at::MemoryFormat::Contiguous).contiguous();
  // sigmoid(x) is the second output of softmax(0, x).
  return planes.size(1) == 1 ? at::constant_pad_nd(planes, {0, 0, 0, 0, 1, 0}) : planes;
}

/// [N, K, H, W] -> [K]. Two sums, since a single one with so few outputs leaves a GPU idle.
Tensor sum_by_class(const Tensor& x) { return x.sum(3).sum(at::IntArrayRef{0, 2}); }

/// The gradient is that of the whole batch's Dice with respect to this rank's pixels, and the
/// value is `share` of that Dice.
Tensor dice_loss(const Tensor& probabilities, const Tensor& truth, const Tensor& counted,
                 const Tensor& all_pixels, const Tensor& class_weights, const Tensor& share) {
  const Tensor ours =
      at::stack({sum_by_class(probabilities * truth), sum_by_class(probabilities * counted)});
  const Tensor sums = global_count(ours.detach()) + (ours - ours.detach());
  const Tensor scores = (2 * sums[0] + kDiceSmoothing) / (sums[1] + (all_pixels + kDiceSmoothing));
  const Tensor loss = 1 - (scores * (class_weights / class_weights.sum())).sum();
  return loss + loss.detach() * (share - 1);
}

}  // namespace

Tensors segmentation_losses(const Tensor& logits, const Tensor& labels, const Tensor& class_weights,
                            SegmentationLoss kind) {
  const Tensor log_probabilities = at::log_softmax(class_planes(logits), 1);
  const Tensor classes = at::arange(log_probabilities.size(1), labels.options()).view({-1, 1, 1});
  const Tensor truth = (labels.unsqueeze(1) == classes).to(at::kFloat);
  const Tensor pixels = sum_by_class(truth);
  const Tensor all_pixels = global_count(pixels);

  Tensors losses;
  if (kind != SegmentationLoss::kDice) {
    const Tensor total_weight = (class_weights * all_pixels).sum().clamp_min(kLeastDivisor);
    losses["cross_entropy"] =
        (sum_by_class(log_probabilities * truth) * (class_weights / -total_weight)).sum();
  }
  if (kind != SegmentationLoss::kCrossEntropy) {
    losses["dice"] = dice_loss(log_probabilities.exp(), truth, truth.sum(1, true), all_pixels,
                               class_weights, pixels.sum() / all_pixels.sum().clamp_min(1));
  }
  return losses;
}

Tensor segmentation_distillation(const Tensor& logits, const Tensor& teacher_logits,
                                 const Tensor& labels, double temperature) {
  const Tensor student = at::log_softmax(class_planes(logits) / temperature, 1);
  const Tensor teacher = at::log_softmax(class_planes(teacher_logits.detach()) / temperature, 1);
  const Tensor counted = (labels.unsqueeze(1) != kIgnoreLabel).to(at::kFloat);
  const Tensor divergence = ((teacher.exp() * counted) * (teacher - student)).sum();
  return divergence * (temperature * temperature / global_count(counted.sum()).clamp_min(1));
}

}  // namespace maskwright
