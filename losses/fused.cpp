#include <maskwright/core/ops/differentiable.h>
#include <maskwright/core/ops/kernels/losses.h>
#include <maskwright/core/ops/launch.h>
#include <maskwright/losses/fused.h>

namespace maskwright::fused {
namespace {

using ops::pointer;
using ops::TensorVector;

Tensor dense(const Tensor& tensor, at::ScalarType type) {
  return ops::packed(tensor.flatten(), type);
}

/// A mean for each of `inputs`. `fill` writes a kernel's table of so many rows, and its gradients.
TensorVector means(const TensorVector& inputs, int64_t rows,
                   const std::function<void(float*, const TensorVector&)>& fill) {
  const auto forward = [&](TensorVector& saved) {
    const auto options = inputs[0].options().dtype(at::kFloat);
    const Tensor table = at::empty({std::ssize(inputs) + 1, rows}, options);
    for (const Tensor& input : inputs) saved.push_back(at::empty(input.sizes(), options));
    fill(pointer<float>(table), saved);
    const Tensor sums = table.sum(1);
    saved.push_back(global_count(sums[-1]).clamp_min(1));
    TensorVector results;
    for (int64_t i = 0; i < std::ssize(inputs); ++i) results.push_back(sums[i] / saved.back());
    return results;
  };
  return ops::differentiable(inputs, forward,
                             [](const TensorVector& saved, TensorVector gradients) {
                               for (size_t i = 0; i < gradients.size(); ++i)
                                 gradients[i] = saved[i] * (gradients[i] / saved.back());
                               return gradients;
                             });
}

/// kernel: with its predictions filled in; the samples' side and its results are added here.
template <typename Kernel>
std::array<Tensor, 2> sample_losses(const Tensor& logits, const Tensor& deltas,
                                    const ops::Samples& samples, double beta, double weight,
                                    Kernel kernel) {
  const Tensor labels = dense(samples.labels, at::kLong);
  const Tensor targets = dense(samples.target_deltas, at::kFloat);
  kernel.labels = pointer<int64_t>(labels);
  kernel.distance = {static_cast<float>(beta), static_cast<float>(weight), pointer<float>(targets)};
  const TensorVector both =
      means({logits, deltas}, labels.numel(), [&](float* table, const TensorVector& gradients) {
        kernel.table = table;
        kernel.logit_gradients = pointer<float>(gradients[0]);
        kernel.delta_gradients = pointer<float>(gradients[1]);
        ops::launch(logits.device(), kernel);
      });
  return {both[0], both[1]};
}

}  // namespace

bool takes(const Tensor& outputs) {
  return execution().fused && ops::has_kernels(outputs) && outputs.numel() > 0;
}

std::array<Tensor, 2> anchor_losses(const Tensor& logits, const Tensor& deltas,
                                    const ops::Samples& anchors, double beta, double weight) {
  const int64_t rows = anchors.labels.numel();
  TORCH_CHECK(logits.numel() == rows && deltas.numel() == 4 * rows &&
                  anchors.target_deltas.numel() == 4 * rows,
              "rpn_losses: got logits ", logits.sizes(), " and deltas ", deltas.sizes(),
              " for anchors ", anchors.labels.sizes());
  const Tensor scores = dense(logits.detach(), at::kFloat);
  const Tensor moves = dense(deltas.detach(), at::kFloat);
  return sample_losses(
      logits, deltas, anchors, beta, weight,
      kernels::AnchorLosses{
          .count = rows, .logits = pointer<float>(scores), .deltas = pointer<float>(moves)});
}

std::array<Tensor, 2> box_losses(const Tensor& logits, const Tensor& deltas,
                                 const ops::Samples& rois, double beta, double weight) {
  const int64_t rows = rois.labels.numel();
  TORCH_CHECK(logits.dim() == 2 && logits.size(0) == rows && deltas.numel() == 4 * logits.numel() &&
                  rois.target_deltas.numel() == 4 * rows,
              "box_losses: got logits ", logits.sizes(), " and deltas ", deltas.sizes(),
              " for ROIs ", rois.labels.sizes());
  const Tensor likelihoods = ops::packed(at::log_softmax(logits.detach(), 1, at::kFloat));
  const Tensor moves = dense(deltas.detach(), deltas.scalar_type());
  return sample_losses(logits, deltas, rois, beta, weight,
                       kernels::BoxLosses{.count = logits.numel(),
                                          .element = ops::element_of(moves),
                                          .classes = ops::extent(logits, 1),
                                          .likelihoods = pointer<float>(likelihoods),
                                          .deltas = pointer(moves)});
}

Tensor binary_loss(const Tensor& logits, const Tensor& targets, const Tensor& valid) {
  TORCH_CHECK(logits.sizes() == targets.sizes() && logits.numel() % valid.numel() == 0,
              "binary_loss: got logits ", logits.sizes(), " and targets ", targets.sizes(),
              " for ROIs ", valid.sizes());
  return means({logits}, logits.numel(), [&](float* table, const TensorVector& gradients) {
    const Tensor values = dense(logits, at::kFloat);
    const Tensor wanted = dense(targets, at::kFloat);
    const Tensor counted = dense(valid, at::kBool);
    ops::launch(
        logits.device(),
        kernels::BinaryLosses{values.numel(), static_cast<int>(values.numel() / valid.numel()),
                              pointer<bool>(counted), pointer<float>(values),
                              pointer<float>(wanted), table, pointer<float>(gradients[0])});
  })[0];
}

}  // namespace maskwright::fused
