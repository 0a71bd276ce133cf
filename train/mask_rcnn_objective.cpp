#include <torch/utils.h>

#include <maskwright/core/ops/launch.h>
#include <maskwright/losses/detection.h>
#include <maskwright/train/mask_rcnn_objective.h>

namespace maskwright {
namespace {

constexpr int kRpnWindow = 3;

struct HeadOutputs {
  BoxHead::Outputs box;
  Tensor masks;
  Rpn::Outputs rpn;  // Of the sampled anchors; empty unless asked for.
};

// Everything that reads the pyramid is pooled at once, so that one kernel makes its whole gradient.
HeadOutputs run_heads(MaskRcnn& model, const std::vector<Tensor>& levels, const MaskRcnnPass& pass,
                      const ops::Anchors* anchors) {
  const bool masks = model.mask_head && pass.masks.valid.defined();
  const int64_t slots = masks ? pass.masks.valid.size(1) : 0;
  std::vector<ops::Windows> windows{model.box_windows(pass.rois.boxes)};
  if (masks) {
    windows.push_back(
        model.mask_windows(pass.rois.boxes.narrow(1, 0, slots) * pass.masks.valid.unsqueeze(2)));
  }
  if (anchors != nullptr)
    windows.push_back(ops::anchor_windows(*anchors, pass.anchors.indices, kRpnWindow));
  const std::vector<Tensor> pooled = ops::pool(levels, windows);

  HeadOutputs outputs{model.box_head->forward(pooled[0], pass.rois.labels.flatten() >= 0)};
  if (masks) {
    outputs.masks = model.mask_head->forward(
        pooled[1], pass.rois.labels.narrow(1, 0, slots).clamp_min(0), pass.masks.valid.flatten());
  }
  if (anchors != nullptr)
    outputs.rpn = model.rpn->forward_windows(pooled.back(), pass.anchors.indices);
  return outputs;
}

Rpn::Outputs pick(const Rpn::Outputs& all, const Tensor& indices) {
  const Tensor picked = indices.clamp_min(0);
  return {all.logits.gather(1, picked),
          all.deltas.gather(1, picked.unsqueeze(2).expand({-1, -1, 4}))};
}

// The teacher is asked about the student's own ROIs, so their widths and anchors may differ.
Tensor distillation_loss(const HeadOutputs& student, MaskRcnn& teacher, const Tensor& images,
                         const MaskRcnnPass& pass) {
  HeadOutputs taught;
  {
    const torch::NoGradGuard no_gradient;
    taught = run_heads(teacher, teacher.features(images), pass, nullptr);
  }
  Tensor loss = class_distillation_loss(student.box.logits, taught.box.logits,
                                        pass.rois.labels.flatten() >= 0);
  if (student.masks.defined() && taught.masks.defined() &&
      student.masks.sizes() == taught.masks.sizes()) {
    loss = loss + binary_loss(student.masks, taught.masks.sigmoid(), pass.masks.valid);
  }
  return loss;
}

}  // namespace

MaskRcnnPass mask_rcnn_pass(MaskRcnn& model, const Tensors& batch, MaskRcnn* teacher) {
  const ModelSpec& spec = model.spec.model;
  const Tensor& images = batch.at("images");
  const ops::Objects objects{batch.at("boxes"), batch.at("labels"), batch.at("keys")};
  const std::vector<Tensor> levels = model.features(images);
  const ops::Anchors anchors = model.anchors(levels);

  // The RPN's loss touches a few hundred anchors. Where it can, the head runs on all of them for
  // the proposals alone, and once more on just those for the loss.
  const bool sparse = execution().fused && model.rpn->is_local();
  MaskRcnnPass pass;
  Rpn::Outputs dense;
  ops::side_by_side(
      images.device(), [&] { pass.anchors = sample_anchors(anchors.boxes, objects, spec.rpn); },
      [&] {
        const at::AutoGradMode gradient(at::GradMode::is_enabled() && !sparse);
        dense = model.rpn->forward(levels);
      });
  const Tensor proposals = model.rpn->propose(anchors, dense, images.size(1), images.size(2)).boxes;
  pass.rois = sample_rois(proposals, objects, spec, model.delta_weights());
  if (model.mask_head) {
    const int slots = mask_slots(spec);
    pass.masks = ops::mask_targets(pass.rois.boxes.narrow(1, 0, slots),
                                   pass.rois.objects.narrow(1, 0, slots), batch.at("mask_headers"),
                                   batch.at("mask_words"), spec.mask_resolution);
  }

  const HeadOutputs heads = run_heads(model, levels, pass, sparse ? &anchors : nullptr);
  const Rpn::Outputs sampled = sparse ? heads.rpn : pick(dense, pass.anchors.indices);
  pass.losses = rpn_losses(sampled.logits, sampled.deltas, pass.anchors, spec.rpn);
  pass.losses.merge(box_losses(heads.box.logits, heads.box.deltas, pass.rois, spec.box_head));
  if (model.mask_head) {
    pass.losses["mask"] =
        binary_loss(heads.masks, pass.masks.masks, pass.masks.valid) * spec.mask_head.loss_weight;
  }
  if (teacher != nullptr) {
    pass.losses["distill"] =
        distillation_loss(heads, *teacher, images, pass) * model.spec.train.distill.weight;
  }
  return pass;
}

}  // namespace maskwright
