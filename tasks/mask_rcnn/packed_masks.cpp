#include <maskwright/core/ops/differentiable.h>
#include <maskwright/core/ops/graph/streams.h>
#include <maskwright/losses/detection.h>
#include <maskwright/tasks/mask_rcnn/packed_masks.h>

namespace maskwright {
namespace {

constexpr int64_t kCases = 8;

}  // namespace

Packing pack(const Tensor& valid) {
  const Tensor slots =
      valid.flatten().to(at::kByte).argsort(/*stable=*/true, 0, /*descending=*/true);
  return {slots,
          at::empty_like(slots).scatter_(0, slots, at::arange(slots.size(0), slots.options()))};
}

Tensor packed_mask_loss(MaskHead& head, const Tensor& pooled, const Packing& packing,
                        const Tensor& labels, const ops::MaskTargets& targets, double weight,
                        const Tensor& loss_gradient) {
  const int64_t rows = pooled.size(0);
  const int64_t rows_a_case = (rows + kCases - 1) / kCases;
  const Tensor valid = targets.valid.flatten().index_select(0, packing.slots);
  const Tensor classes = labels.flatten().index_select(0, packing.slots);
  const Tensor used = valid.sum(at::kInt);
  const Tensor choice = (used - 1).clamp_min(0).floor_divide(rows_a_case);

  // A case cannot hold a sum over the ranks, so it takes this rank's mean, to be weighed by this.
  const Tensor share = used * weight / global_count(used).clamp_min(1);
  Execution alone = execution();
  alone.all_reduce = nullptr;
  const ExecutionScope scope(alone);

  const Tensor gradient_of_mean = share * loss_gradient;
  Tensor mean = at::empty_like(share);
  const Tensor gradient = at::empty_like(pooled);
  const auto cases = static_cast<int>((rows + rows_a_case - 1) / rows_a_case);
  ops::run_one_of(choice, cases, [&](int index, bool rehearsal) {
    const int64_t count = std::min(rows, (index + 1) * rows_a_case);
    const auto first = [&](const Tensor& all) { return all.narrow(0, 0, count); };
    const Tensor x = first(pooled.detach()).requires_grad_();
    const Tensor wanted = targets.masks.flatten(0, 1).index_select(0, first(packing.slots));
    const Tensor loss = binary_loss(head.forward(x, first(classes).unsqueeze(0)),
                                    wanted.unsqueeze(0), first(valid).unsqueeze(0));
    loss.backward(rehearsal ? at::zeros_like(loss) : gradient_of_mean);
    if (rehearsal) return;
    mean.copy_(loss.detach());
    first(gradient).copy_(x.grad());
  });

  return ops::differentiable(
      {pooled},
      [&](ops::TensorVector& saved) {
        saved = {gradient};
        return ops::TensorVector{mean * share};
      },
      [](const ops::TensorVector& saved, const ops::TensorVector& /*gradients*/) {
        return saved;
      })[0];
}

}  // namespace maskwright
