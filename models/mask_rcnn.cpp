#include <algorithm>

#include <maskwright/core/ops/detection/windows.h>
#include <maskwright/core/ops/roi_align.h>
#include <maskwright/models/backbones/levels.h>
#include <maskwright/models/blocks.h>
#include <maskwright/models/mask_rcnn.h>
#include <maskwright/models/neck.h>
#include <maskwright/models/rcnn/heads.h>
#include <maskwright/models/rcnn/pool_boxes.h>
#include <maskwright/models/rcnn/rpn.h>

namespace maskwright {

MaskRcnn::MaskRcnn(const Spec& given, const Classes& classes)
    : Model(given, classes),
      fpn(register_module("fpn", make_neck(*backbone, spec.model))),
      rpn(register_module("rpn", std::make_shared<Rpn>(spec.model))),
      box_head(register_module("box_head", make_box_head(spec.model, std::ssize(classes)))),
      heads{{"box_head", box_head}} {
  if (spec.model.include_mask) {
    mask_head = register_module("mask_head", make_mask_head(spec.model, std::ssize(classes)));
    heads.emplace_back("mask_head", mask_head);
  }
  for (const auto& [name, keys] : spec.model.heads) {
    if (named_children().contains(name))
      refuse("model.heads.{}: the model has a part of that name already", name);
    const auto head = register_module(name, make_roi_head(name, spec, std::ssize(classes)));
    const auto box =
        std::ranges::find_if(heads, [&](const auto& one) { return one.second == box_head; });
    heads.emplace(head->stage() == RoiHead::Stage::kProposals ? box : heads.end(), name, head);
  }
}

Tensors MaskRcnn::predict(const Tensor& images) {
  std::vector<Tensor> levels = features(images);
  const ops::ScoredBoxes proposals =
      rpn->propose(anchors(levels), rpn->forward(levels), images.size(1), images.size(2));
  levels.resize(pooled_levels());
  Rois rois{.boxes = proposals.boxes,
            .scores = proposals.scores,
            .input_size = {images.size(1), images.size(2)}};
  Tensors all;
  for (const auto& [name, head] : heads) {
    const Tensor pooled = blocks::roi_align(levels, rois.boxes, pooling(head->pool_size()));
    Tensors own = head->conclude(head->forward(pooled, rois), rois);
    for (const auto& [key, output] : own) {
      if (head != box_head && head->stage() == RoiHead::Stage::kProposals) {
        refuse(
            "{} predicts `{}` for proposals, which are not kept; make it a head of objects, or let "
            "`conclude` give nothing",
            name, key);
      }
      if (all.contains(key) || (key == "masks" && head != mask_head))
        refuse("{} predicts `{}`, but that name is taken", name, key);
    }
    all.merge(own);
  }
  return all;
}

bool MaskRcnn::is_class_tensor(const std::string& name) const {
  return std::ranges::any_of(heads, [&](const auto& head) {
    return name.starts_with(head.first + ".") &&
           head.second->is_class_tensor(name.substr(head.first.size() + 1));
  });
}

std::vector<Tensor> MaskRcnn::features(const Tensor& images) {
  std::vector<Tensor> levels =
      fpn->forward(maps_of(*backbone, blocks::normalize(images, spec.model)));
  const int wanted = spec.model.fpn.max_level - spec.model.fpn.min_level + 1;
  if (std::ssize(levels) != wanted)
    refuse("the neck gives {} levels, but model.fpn calls for {}", levels.size(), wanted);
  return levels;
}

ops::Anchors MaskRcnn::anchors(const std::vector<Tensor>& levels) const {
  return ops::make_anchors(anchor_levels(spec.model), levels);
}

ops::Windows MaskRcnn::windows(const Tensor& boxes, int size) const {
  return ops::box_windows(boxes, pooled_levels(), pooling(size));
}

DeltaWeights MaskRcnn::delta_weights() const {
  DeltaWeights weights;
  std::ranges::copy(spec.model.box_head.delta_weights, weights.begin());
  return weights;
}

RoiAlignOptions MaskRcnn::pooling(int size) const {
  return {size, spec.model.roi_align.sampling_ratio, spec.model.roi_align.aligned,
          spec.model.fpn.min_level};
}

int MaskRcnn::pooled_levels() const {
  const FpnSpec& pyramid = spec.model.fpn;
  return std::clamp(spec.model.roi_align.max_level, pyramid.min_level, pyramid.max_level) -
         pyramid.min_level + 1;
}

}  // namespace maskwright
