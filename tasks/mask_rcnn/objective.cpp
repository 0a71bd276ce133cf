#include <torch/utils.h>

#include <maskwright/core/log.h>
#include <maskwright/core/ops/detection/windows.h>
#include <maskwright/core/ops/execution.h>
#include <maskwright/core/ops/graph/streams.h>
#include <maskwright/losses/detection.h>
#include <maskwright/models/rcnn/rpn.h>
#include <maskwright/tasks/mask_rcnn/objective.h>
#include <maskwright/tasks/mask_rcnn/packing.h>

namespace maskwright {

namespace {

constexpr int kRpnWindow = 3;
constexpr size_t kSetsAtOnce = 4;  // That `ops::pool` takes.

/// The samples that a head trains on. Those that match an object come first.
Rois rois_for(const RoiHead& head, const ops::Samples& samples, const ModelSpec& spec) {
  const bool all = head.stage() == RoiHead::Stage::kProposals;
  const auto own = [&](const Tensor& slots) {
    return all ? slots : slots.narrow(1, 0, mask_slots(spec));
  };
  const Tensor labels = own(samples.labels);
  return {.boxes = own(samples.boxes),
          .labels = labels.clamp_min(0),
          .valid = labels >= (all ? 0 : 1),
          .objects = own(samples.objects),
          .target_boxes = own(samples.target_boxes),
          .target_deltas = own(samples.target_deltas)};
}

/// A box without area is not pooled.
ops::Windows windows_for(const MaskRcnn& model, const RoiHead& head, const Rois& rois) {
  const bool all = head.stage() == RoiHead::Stage::kProposals;
  return model.windows(all ? rois.boxes : rois.boxes * rois.valid.unsqueeze(2), head.pool_size());
}

/// Everything that reads the pyramid is pooled at once, so that one kernel makes its whole
/// gradient.
std::vector<Tensor> pool_all(const std::vector<Tensor>& levels,
                             const std::vector<ops::Windows>& windows) {
  std::vector<Tensor> pooled;
  for (auto first = windows.begin(); first != windows.end();) {
    const auto end = first + std::min<ptrdiff_t>(kSetsAtOnce, windows.end() - first);
    std::ranges::move(ops::pool(levels, {first, end}), std::back_inserter(pooled));
    first = end;
  }
  return pooled;
}

// BatchNorm and QAT keep statistics, which rehearsals would move; a teacher needs the outputs.
bool can_pack(const RoiHead& head, const TrainStep& step, const MaskRcnn* teacher) {
  return !head.sole_loss().empty() && head.stage() == RoiHead::Stage::kObjects &&
         step.batch.contains(kLossGradient) && execution().fused &&
         ops::can_choose(step.model.device()) && teacher == nullptr && head.buffers().empty();
}

Rpn::Outputs pick(const Rpn::Outputs& all, const Tensor& indices) {
  const Tensor picked = indices.clamp_min(0);
  return {all.logits.gather(1, picked),
          all.deltas.gather(1, picked.unsqueeze(2).expand({-1, -1, 4}))};
}

// The teacher is asked about the student's own ROIs, so their widths and anchors may differ.
Tensor distillation_loss(const MaskRcnn& model, const TrainStep& step, MaskRcnn& teacher) {
  std::map<std::string, Tensors> taught;
  {
    const torch::NoGradGuard no_gradient;
    const std::vector<Tensor> levels = teacher.features(step.batch.at("images"));
    for (const auto& [name, head] : teacher.heads) {
      if (!step.heads.contains(name)) continue;
      const Rois& rois = step.heads.at(name).rois;
      taught[name] = head->forward(ops::pool(levels, {windows_for(teacher, *head, rois)})[0], rois);
    }
  }
  Tensor total;
  for (const auto& [name, head] : model.heads) {
    if (!taught.contains(name)) continue;
    const HeadStep& own = step.heads.at(name);
    const Tensor loss = head->distill(own.outputs, taught.at(name), own.rois);
    if (loss.defined()) total = total.defined() ? total + loss : loss;
  }
  return total;
}

}  // namespace

TrainStep mask_rcnn_pass(MaskRcnn& model, const Tensors& batch, MaskRcnn* teacher) {
  const ModelSpec& spec = model.spec.model;
  const Tensor& images = batch.at("images");
  const ops::Objects objects{batch.at("boxes"), batch.at("labels"), batch.at("keys")};
  TrainStep step{model, batch, model.features(images)};
  const ops::Anchors anchors = model.anchors(step.features);

  // The RPN's loss touches a few hundred anchors. Where it can, the head runs on all of them for
  // the proposals alone, and once more on just those for the loss.
  const bool sparse = execution().fused && model.rpn->is_local();
  ops::Samples chosen;
  Rpn::Outputs dense;
  ops::side_by_side(
      images.device(), [&] { chosen = sample_anchors(anchors.boxes, objects, spec.rpn); },
      [&] {
        const at::AutoGradMode gradient(at::GradMode::is_enabled() && !sparse);
        dense = model.rpn->forward(step.features);
      });
  const Tensor proposals = model.rpn->propose(anchors, dense, images.size(1), images.size(2)).boxes;
  const ops::Samples samples = sample_rois(proposals, objects, spec, model.delta_weights());

  std::vector<ops::Windows> windows;
  std::vector<Packing> packings;
  for (const auto& [name, head] : model.heads) {
    HeadStep& own = step.heads[name];
    own.rois = rois_for(*head, samples, spec);
    own.targets = head->targets(own.rois, batch);
    if (auto valid = own.targets.extract("valid")) own.rois.valid = valid.mapped();
    packings.push_back(can_pack(*head, step, teacher) ? pack(own.rois.valid) : Packing());
    windows.push_back(windows_for(model, *head, own.rois));
    windows.back().rows = packings.back().rows;
  }
  if (sparse) windows.push_back(ops::anchor_windows(anchors, chosen.indices, kRpnWindow));
  const std::vector<Tensor> pooled = pool_all(step.features, windows);

  const Rpn::Outputs rpn = sparse ? model.rpn->forward_windows(pooled.back(), chosen.indices)
                                  : pick(dense, chosen.indices);
  step.heads["rpn"] = {
      {{"logits", rpn.logits}, {"deltas", rpn.deltas}},
      {{"indices", chosen.indices}, {"labels", chosen.labels}, {"deltas", chosen.target_deltas}}};
  step.losses = rpn_losses(rpn.logits, rpn.deltas, chosen, spec.rpn);
  for (size_t i = 0; i < model.heads.size(); ++i) {
    const auto& [name, head] = model.heads[i];
    HeadStep& own = step.heads[name];
    Tensors losses;
    if (packings[i].rows.defined()) {
      losses[head->sole_loss()] =
          packed_loss(*head, pooled[i], packings[i], own, batch.at(kLossGradient));
    } else {
      own.outputs = head->forward(pooled[i], own.rois);
      losses = head->losses(own.outputs, own.targets, own.rois);
    }
    step.losses.merge(losses);
    if (!losses.empty())
      refuse("{} has a loss `{}`, but that name is taken", name, losses.begin()->first);
  }
  if (teacher != nullptr)
    step.losses["distill"] =
        distillation_loss(model, step, *teacher) * model.spec.train.distill.weight;
  return step;
}

}  // namespace maskwright
