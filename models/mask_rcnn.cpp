#include <algorithm>

#include <maskwright/core/ops/detection/windows.h>
#include <maskwright/core/ops/roi_align.h>
#include <maskwright/models/blocks.h>
#include <maskwright/models/mask_rcnn.h>
#include <maskwright/models/necks/fpn.h>
#include <maskwright/models/rcnn/roi_heads.h>
#include <maskwright/models/rcnn/rpn.h>
#include <maskwright/models/recorder.h>

namespace maskwright {

MaskRcnn::MaskRcnn(const Spec& spec, const Classes& classes)
    : Model(spec, classes),
      fpn(register_module("fpn", std::make_shared<Fpn>(backbone->channels(), spec.model))),
      rpn(register_module("rpn", std::make_shared<Rpn>(spec.model))),
      box_head(
          register_module("box_head", std::make_shared<BoxHead>(spec.model, std::ssize(classes)))) {
  if (spec.model.include_mask) {
    mask_head =
        register_module("mask_head", std::make_shared<MaskHead>(spec.model, std::ssize(classes)));
  }
}

std::vector<Tensor> MaskRcnn::features(const Tensor& images) {
  return fpn->forward(backbone->forward(blocks::normalize(images, spec.model)));
}

ops::Anchors MaskRcnn::anchors(const std::vector<Tensor>& levels) const {
  return ops::make_anchors(anchor_levels(spec.model), levels);
}

ops::Windows MaskRcnn::box_windows(const Tensor& boxes) const {
  return ops::box_windows(boxes, pooled_levels(), pooling(spec.model.box_head.pool_size));
}

ops::Windows MaskRcnn::mask_windows(const Tensor& boxes) const {
  return ops::box_windows(boxes, pooled_levels(), pooling(spec.model.mask_resolution / 2));
}

DeltaWeights MaskRcnn::delta_weights() const {
  DeltaWeights weights;
  std::ranges::copy(spec.model.box_head.delta_weights, weights.begin());
  return weights;
}

Tensors MaskRcnn::predict(const Tensor& images) {
  const std::vector<Tensor> levels = features(images);
  const ops::ScoredBoxes proposals =
      rpn->propose(anchors(levels), rpn->forward(levels), images.size(1), images.size(2));
  const auto [logits, deltas] =
      box_head->forward(roi_align(levels, proposals.boxes, spec.model.box_head.pool_size));

  const DetectionSpec& limits = spec.model.detection;
  const DetectionOptions options{static_cast<int>(images.size(1)),
                                 static_cast<int>(images.size(2)),
                                 delta_weights(),
                                 static_cast<float>(limits.score_threshold),
                                 limits.pre_nms_top_k,
                                 static_cast<float>(limits.nms_iou),
                                 limits.max_detections};
  const ops::ScoredBoxes found = ops::detect(proposals, logits, deltas, options);
  record_node(op::Detect{options}, {proposals.boxes, proposals.scores, logits, deltas},
              {found.boxes, found.scores, found.labels});

  Tensors outputs{{"boxes", found.boxes}, {"scores", found.scores}, {"labels", found.labels}};
  if (mask_head) {
    outputs["masks"] = mask_head->forward(
        roi_align(levels, found.boxes, spec.model.mask_resolution / 2), found.labels);
  }
  return outputs;
}

bool MaskRcnn::is_class_tensor(const std::string& name) const {
  return name.starts_with("box_head.classes.") || name.starts_with("box_head.deltas.") ||
         name.starts_with("mask_head.logits.");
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

Tensor MaskRcnn::roi_align(std::vector<Tensor> levels, const Tensor& boxes, int size) const {
  levels.resize(pooled_levels());
  Tensor pooled = ops::roi_align(levels, boxes, pooling(size));
  levels.push_back(boxes);
  record_node(op::RoiAlign{pooling(size)}, levels, {pooled});
  return pooled;
}

}  // namespace maskwright
