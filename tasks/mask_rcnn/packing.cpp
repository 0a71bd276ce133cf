#include <maskwright/core/log.h>
#include <maskwright/core/ops/differentiable.h>
#include <maskwright/core/ops/graph/streams.h>
#include <maskwright/tasks/mask_rcnn/packing.h>

namespace maskwright {

void add_losses(Tensors& losses, Tensors more, const std::string& head) {
  losses.merge(more);
  if (!more.empty())
    refuse("{} has a loss `{}`, but that name is taken", head, more.begin()->first);
}

Tensors chain_losses(HeadChain& chain) {
  Tensors losses;
  Tensor masks;
  for (auto& [name, head, input, step] : chain.links) {
    step.rois.masks = masks;
    step.outputs = head->forward(chain.pooled[input], step.rois);
    add_losses(losses, head->losses(step.outputs, step.targets, step.rois), name);
    if (step.outputs.contains("logits")) masks = step.outputs["logits"];
  }
  return losses;
}

Tensors packed_losses(const HeadChain& chain, const Tensor& loss_gradient) {
  const ops::Packing& packing = chain.packing;

  // A case cannot hold a sum over the ranks, so it takes this rank's mean, to be weighed by this.
  const Tensor share = packing.used / global_count(packing.used).clamp_min(1);
  Execution alone = execution();
  alone.all_reduce = nullptr;
  const ExecutionScope scope(alone);

  const Tensor gradient_of_mean = share * loss_gradient;
  const Tensor means = at::empty({std::ssize(chain.links)}, share.options());
  ops::TensorVector gradients;
  for (const Tensor& pooled : chain.pooled) gradients.push_back(at::empty_like(pooled));
  ops::run_one_of(packing.choice, packing.cases(), [&](int index, bool rehearsal) {
    const auto first = [&](const Tensor& all) { return all.narrow(0, 0, packing.rows_of(index)); };
    const auto in_use = [&](Tensor& slots) {
      if (slots.defined()) slots = packing.take(slots, index);
    };
    HeadChain part = chain;
    for (Tensor& pooled : part.pooled) pooled = first(pooled.detach()).requires_grad_();
    for (HeadChain::Link& link : part.links) {
      for (auto& entry : link.step.targets) in_use(entry.second);
      Rois& rois = link.step.rois;
      if (&link != part.links.data()) {
        rois = part.links[0].step.rois;
        continue;
      }
      for (Tensor* field : {&rois.boxes, &rois.labels, &rois.valid, &rois.objects,
                            &rois.target_boxes, &rois.target_deltas})
        in_use(*field);
    }
    std::vector<std::pair<Tensor, Tensor>> kept;  // A rehearsal must not move QAT's ranges.
    for (const HeadChain::Link& link : part.links) {
      for (const Tensor& range : rehearsal ? link.head->buffers() : std::vector<Tensor>())
        kept.emplace_back(range, range.clone());
    }
    const Tensors named = chain_losses(part);
    std::vector<Tensor> each;
    for (const HeadChain::Link& link : part.links) each.push_back(named.at(link.head->sole_loss()));
    const Tensor losses = at::stack(each);
    losses.backward(rehearsal ? at::zeros_like(losses) : gradient_of_mean.expand_as(losses));
    for (const auto& [range, before] : kept) range.copy_(before);
    if (rehearsal) return;
    means.copy_(losses.detach());
    for (size_t i = 0; i < gradients.size(); ++i) {
      const Tensor& gradient = part.pooled[i].grad();
      gradient.defined() ? first(gradients[i]).copy_(gradient) : first(gradients[i]).zero_();
    }
  });

  const Tensor all = ops::differentiable(
      chain.pooled,
      [&](ops::TensorVector& saved) {
        saved = gradients;
        return ops::TensorVector{means * share};
      },
      [](const ops::TensorVector& saved, const ops::TensorVector& /*gradients*/) {
        return saved;
      })[0];
  Tensors losses;
  for (int64_t i = 0; const HeadChain::Link& link : chain.links)
    losses[link.head->sole_loss()] = all[i++];
  return losses;
}

}  // namespace maskwright
