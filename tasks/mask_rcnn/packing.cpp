#include <maskwright/core/ops/differentiable.h>
#include <maskwright/core/ops/graph/streams.h>
#include <maskwright/tasks/mask_rcnn/packing.h>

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

Tensor packed_loss(RoiHead& head, const Tensor& pooled, const Packing& packing,
                   const HeadStep& step, const Tensor& loss_gradient) {
  const int64_t rows = pooled.size(0);
  const int64_t rows_a_case = (rows + kCases - 1) / kCases;
  const Tensor used = step.rois.valid.sum(at::kInt);
  const Tensor choice = (used - 1).clamp_min(0).floor_divide(rows_a_case);

  // A case cannot hold a sum over the ranks, so it takes this rank's mean, to be weighed by this.
  const Tensor share = used.to(at::kFloat) / global_count(used).clamp_min(1);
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
    const auto in_use = [&](Tensor& slots) {
      if (slots.defined())
        slots = slots.flatten(0, 1).index_select(0, first(packing.slots)).unsqueeze(0);
    };
    auto [outputs, targets, rois] = step;
    for (auto& entry : targets) in_use(entry.second);
    for (Tensor* field : {&rois.boxes, &rois.labels, &rois.valid, &rois.objects, &rois.target_boxes,
                          &rois.target_deltas})
      in_use(*field);
    const Tensor loss = head.losses(head.forward(x, rois), targets, rois).at(head.sole_loss());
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
