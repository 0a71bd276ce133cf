#include <torch/utils.h>

#include <maskwright/core/ops/detection/windows.h>
#include <maskwright/core/ops/graph/streams.h>
#include <maskwright/core/ops/launch.h>
#include <maskwright/losses/detection.h>
#include <maskwright/models/rcnn/roi_heads.h>
#include <maskwright/models/rcnn/rpn.h>
#include <maskwright/tasks/mask_rcnn/objective.h>
#include <maskwright/tasks/mask_rcnn/packed_masks.h>

namespace maskwright {
namespace {

constexpr int kRpnWindow = 3;

struct HeadOutputs {
  BoxHead::Outputs box;
  Tensor pooled_for_masks;
  Tensor masks;      // Undefined with a packing, whose loss runs the head itself.
  Rpn::Outputs rpn;  // Of the sampled anchors; empty unless asked for.
};

Tensor mask_labels(const MaskRcnnPass& pass) {
  return pass.rois.labels.narrow(1, 0, pass.masks.valid.size(1)).clamp_min(0);
}

// Everything that reads the pyramid is pooled at once, so that one kernel makes its whole gradient.
HeadOutputs run_heads(MaskRcnn& model, const std::vector<Tensor>& levels, const MaskRcnnPass& pass,
                      const ops::Anchors* anchors = nullptr, const Packing& packing = {}) {
  const bool masks = model.mask_head && pass.masks.valid.defined();
  std::vector<ops::Windows> windows{model.box_windows(pass.rois.boxes)};
  if (masks) {
    const Tensor& valid = pass.masks.valid;
    windows.push_back(
        model.mask_windows(pass.rois.boxes.narrow(1, 0, valid.size(1)) * valid.unsqueeze(2)));
    windows.back().rows = packing.rows;
  }
  if (anchors != nullptr)
    windows.push_back(ops::anchor_windows(*anchors, pass.anchors.indices, kRpnWindow));
  const std::vector<Tensor> pooled = ops::pool(levels, windows);

  HeadOutputs outputs{model.box_head->forward(pooled[0], pass.rois.labels.flatten() >= 0)};
  if (masks) outputs.pooled_for_masks = pooled[1];
  if (masks && !packing.rows.defined()) {
    outputs.masks =
        model.mask_head->forward(pooled[1], mask_labels(pass), pass.masks.valid.flatten());
  }
  if (anchors != nullptr)
    outputs.rpn = model.rpn->forward_windows(pooled.back(), pass.anchors.indices);
  return outputs;
}

// BatchNorm and QAT keep statistics, which rehearsals would move; a teacher needs the logits.
bool can_pack_masks(const MaskRcnn& model, const Tensors& batch, const MaskRcnn* teacher) {
  const ModelSpec& spec = model.spec.model;
  return model.mask_head && batch.contains(kLossGradient) && execution().fused &&
         ops::can_choose(model.device()) && teacher == nullptr && !spec.enable_qat &&
         spec.mask_head.norm != Norm::kBatch;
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
    taught = run_heads(teacher, teacher.features(images), pass);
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

  const bool packed = can_pack_masks(model, batch, teacher);
  const Packing packing = packed ? pack(pass.masks.valid) : Packing();
  const HeadOutputs heads = run_heads(model, levels, pass, sparse ? &anchors : nullptr, packing);
  const Rpn::Outputs sampled = sparse ? heads.rpn : pick(dense, pass.anchors.indices);
  pass.losses = rpn_losses(sampled.logits, sampled.deltas, pass.anchors, spec.rpn);
  pass.losses.merge(box_losses(heads.box.logits, heads.box.deltas, pass.rois, spec.box_head));
  if (packed) {
    pass.losses["mask"] =
        packed_mask_loss(*model.mask_head, heads.pooled_for_masks, packing, mask_labels(pass),
                         pass.masks, spec.mask_head.loss_weight, batch.at(kLossGradient));
  } else if (model.mask_head) {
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
