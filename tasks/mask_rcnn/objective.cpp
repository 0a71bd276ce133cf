#include <torch/utils.h>

#include <maskwright/core/log.h>
#include <maskwright/core/ops/detection/windows.h>
#include <maskwright/core/ops/execution.h>
#include <maskwright/core/ops/graph/streams.h>
#include <maskwright/losses/detection.h>
#include <maskwright/models/blocks.h>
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
Tensor boxes_to_pool(const RoiHead& head, const Rois& rois) {
  const bool all = head.stage() == RoiHead::Stage::kProposals;
  return all ? rois.boxes : rois.boxes * rois.valid.unsqueeze(2);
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

// BatchNorm may sum over the ranks, which a case cannot hold; a teacher needs the outputs.
bool can_pack(const HeadChain& chain, const TrainStep& step, const MaskRcnn* teacher) {
  const auto suits = [](const HeadChain::Link& link) {
    const RoiHead& head = *link.head;
    return !head.sole_loss().empty() && head.stage() != RoiHead::Stage::kProposals &&
           std::ranges::all_of(head.named_buffers().keys(), [](const std::string& name) {
             return name.ends_with("input_range");
           });
  };
  return std::ranges::all_of(chain.links, suits) && step.batch.contains(kLossGradient) &&
         execution().fused && ops::can_choose(step.model.device()) && teacher == nullptr;
}

/// Runs the heads of one stage of the cascade, which are all heads where there is none.
class Stage {
 public:
  Stage(MaskRcnn& model, TrainStep& step, const Tensor& pixels, const MaskRcnn* teacher)
      : model_(model), step_(step), pixels_(pixels), teacher_(teacher) {}

  void add(const std::string& name, RoiHead& head, const ops::Samples& samples) {
    const bool follows = head.stage() == RoiHead::Stage::kMasks;
    HeadStep own;
    own.rois =
        follows ? chains_.back().links[0].step.rois : rois_for(head, samples, model_.spec.model);
    own.rois.input_size = {pixels_.size(2), pixels_.size(3)};
    own.targets = head.targets(own.rois, step_.batch);
    if (auto valid = own.targets.extract("valid"); valid && !follows)
      own.rois.valid = valid.mapped();
    if (!follows) chains_.emplace_back();
    chains_.back().links.push_back({name, &head, 0, std::move(own)});
  }

  /// Pools for all heads and for `others`, whose results it returns.
  std::vector<Tensor> pool(const std::vector<ops::Windows>& others) {
    std::vector<ops::Windows> windows;
    for (HeadChain& chain : chains_) plan(chain, windows);
    windows.insert(windows.end(), others.begin(), others.end());
    const std::vector<Tensor> pooled = pool_all(step_.features, windows);
    auto next = pooled.begin();
    for (HeadChain& chain : chains_) {
      for (Tensor& input : chain.pooled) input = input.defined() ? input : *next++;
    }
    return {next, pooled.end()};
  }

  void run() {
    for (HeadChain& chain : std::exchange(chains_, {})) {
      add_losses(step_.losses,
                 chain.packing.rows.defined() ? packed_losses(chain, step_.batch.at(kLossGradient))
                                              : chain_losses(chain),
                 chain.links[0].name);
      for (HeadChain::Link& link : chain.links) step_.heads[link.name] = std::move(link.step);
    }
  }

 private:
  /// Pools from the heads' own maps, and leaves an undefined place for each of `windows` it adds.
  void plan(HeadChain& chain, std::vector<ops::Windows>& windows) const {
    const HeadChain::Link& leader = chain.links[0];
    if (can_pack(chain, step_, teacher_))
      chain.packing = ops::pack(leader.step.rois.valid, chain.links.size() == 1 ? 16 : 8);
    const Tensor boxes = boxes_to_pool(*leader.head, leader.step.rois);
    std::map<int, size_t> by_size;
    for (HeadChain::Link& link : chain.links) {
      const int size = link.head->pool_size();
      const Tensor map = link.head->own_map(pixels_, step_.features[0]);
      link.input = map.defined() ? chain.pooled.size()
                                 : by_size.try_emplace(size, chain.pooled.size()).first->second;
      if (link.input < chain.pooled.size()) continue;
      ops::Windows own = map.defined()
                             ? ops::box_windows(boxes, 1, model_.pooling(size, map, pixels_))
                             : model_.windows(boxes, size);
      own.rows = chain.packing.rows;
      chain.pooled.push_back(map.defined() ? ops::pool({map}, {own})[0] : Tensor());
      if (!map.defined()) windows.push_back(own);
    }
  }

  MaskRcnn& model_;
  TrainStep& step_;
  const Tensor& pixels_;
  const MaskRcnn* teacher_;
  std::vector<HeadChain> chains_;
};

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
      if (!step.heads.contains(name) || head->stage() == RoiHead::Stage::kMasks) continue;
      const Rois& rois = step.heads.at(name).rois;
      const ops::Windows windows = teacher.windows(boxes_to_pool(*head, rois), head->pool_size());
      taught[name] = head->forward(ops::pool(levels, {windows})[0], rois);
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
  const Tensor pixels = blocks::normalize(images, spec);
  TrainStep step{model, batch, model.pyramid(pixels)};
  const ops::Anchors anchors = model.anchors(step.features);

  // The RPN's loss touches a few hundred anchors. Where it can, the head runs on all of them for
  // the proposals alone, and once more on just those for the loss.
  const bool sparse = execution().fused && model.rpn->is_local();
  const Rpn::Outputs dense = [&] {
    const at::AutoGradMode gradient(at::GradMode::is_enabled() && !sparse);
    return model.rpn->forward(step.features);
  }();
  ops::Samples chosen;
  ops::Samples samples;
  ops::side_by_side(
      images.device(), [&] { chosen = sample_anchors(anchors.boxes, objects, spec.rpn); },
      [&] {
        const Tensor proposals =
            model.rpn->propose(anchors, dense, images.size(1), images.size(2)).boxes;
        samples = sample_rois(proposals, objects, spec, model.delta_weights());
      });

  Stage stage(model, step, pixels, teacher);
  for (const auto& [name, head] : model.heads) {
    stage.add(name, *head, samples);
    if (head->later_iou() <= 0) continue;
    stage.pool({});
    stage.run();
    Rois moved = step.heads[name].rois;
    head->conclude(step.heads[name].outputs, moved);
    samples = match_rois(moved.boxes * moved.valid.unsqueeze(2), objects, spec,
                         model.delta_weights(), head->later_iou());
  }
  std::vector<ops::Windows> around_anchors;
  if (sparse) around_anchors.push_back(ops::anchor_windows(anchors, chosen.indices, kRpnWindow));
  const std::vector<Tensor> pooled = stage.pool(around_anchors);

  const Rpn::Outputs rpn = sparse ? model.rpn->forward_windows(pooled.back(), chosen.indices)
                                  : pick(dense, chosen.indices);
  step.heads["rpn"] = {
      {{"logits", rpn.logits}, {"deltas", rpn.deltas}},
      {{"indices", chosen.indices}, {"labels", chosen.labels}, {"deltas", chosen.target_deltas}}};
  add_losses(step.losses, rpn_losses(rpn.logits, rpn.deltas, chosen, spec.rpn), "rpn");
  stage.run();
  if (teacher != nullptr)
    step.losses["distill"] =
        distillation_loss(model, step, *teacher) * model.spec.train.distill.weight;
  return step;
}

}  // namespace maskwright
