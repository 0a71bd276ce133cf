#include <algorithm>
#include <bit>
#include <span>

#include <maskwright/core/ops/detection/windows.h>
#include <maskwright/core/ops/roi_align.h>
#include <maskwright/models/backbones/levels.h>
#include <maskwright/models/blocks.h>
#include <maskwright/models/mask_rcnn.h>
#include <maskwright/models/neck.h>
#include <maskwright/models/necks/fpn.h>
#include <maskwright/models/rcnn/filled_slots.h>
#include <maskwright/models/rcnn/heads.h>
#include <maskwright/models/rcnn/pool_boxes.h>
#include <maskwright/models/rcnn/rpn.h>

namespace maskwright {
namespace {

using NamedHead = std::pair<std::string, std::shared_ptr<RoiHead>>;

void add_outputs(const MaskRcnn& model, const NamedHead& named, Tensors own, Tensors& all) {
  const auto& [name, head] = named;
  const bool mends = head->stage() == RoiHead::Stage::kMasks;
  for (const char* key : {"masks", "scores"}) {
    if (mends && own.contains(key)) all.erase(key);
  }
  for (const auto& [key, output] : own) {
    if (head != model.box_head && head->stage() == RoiHead::Stage::kProposals) {
      refuse(
          "{} predicts `{}` for proposals, which are not kept; make it a head of objects, or let "
          "`conclude` give nothing",
          name, key);
    }
    if (all.contains(key) || (key == "masks" && head != model.mask_head && !mends))
      refuse("{} predicts `{}`, but that name is taken", name, key);
  }
  all.merge(own);
}

}  // namespace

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
    if (head->stage() == RoiHead::Stage::kMasks && !mask_head)
      refuse("model.heads.{}: follows the mask head, but model.include_mask is false", name);
    heads.emplace_back(name, head);
  }
  std::ranges::stable_sort(heads, {}, [&](const auto& entry) {
    const RoiHead* head = entry.second.get();
    if (head->stage() == RoiHead::Stage::kProposals)
      return head == box_head.get() ? 2 : head->later_iou() > 0 ? 0 : 1;
    return head == mask_head.get() ? 3 : head->stage() == RoiHead::Stage::kMasks ? 4 : 5;
  });
}

Tensors MaskRcnn::predict(const Tensor& images) {
  const Tensor pixels = blocks::normalize(images, spec.model);
  std::vector<Tensor> levels = pyramid(pixels);
  const ops::ScoredBoxes proposals =
      rpn->propose(anchors(levels), rpn->forward(levels), images.size(1), images.size(2));
  levels.resize(pooled_levels());
  Rois rois{.boxes = proposals.boxes,
            .scores = proposals.scores,
            .input_size = {images.size(1), images.size(2)}};
  std::map<const RoiHead*, Tensor> maps;
  for (const auto& [name, head] : heads) maps[head.get()] = head->own_map(pixels, levels[0]);

  const auto run = [&](std::span<const NamedHead> some, Rois& slots, Tensors all,
                       const Pooler& pool) {
    std::map<int, Tensor> by_size;  // Heads of one size share what is pooled, until boxes change.
    for (const auto& [name, head] : some) {
      const int size = head->pool_size();
      const Tensor boxes = slots.boxes;
      const Tensor& map = maps.at(head.get());
      if (!map.defined() && !by_size.contains(size))
        by_size[size] = pool(levels, boxes, pooling(size));
      const Tensor pooled =
          map.defined() ? pool({map}, boxes, pooling(size, map, pixels)) : by_size[size];
      Tensors own = head->conclude(head->forward(pooled, slots), slots);
      if (!slots.boxes.is_same(boxes)) by_size.clear();
      if (own.contains("masks")) slots.masks = own["masks"];
      add_outputs(*this, {name, head}, std::move(own), all);
    }
    return all;
  };
  const auto later = std::ranges::find(heads, box_head, &NamedHead::second) + 1;
  const Tensors found = run({heads.begin(), later}, rois, {}, blocks::roi_align);
  if (later == heads.end()) return found;
  const std::span rest(later, heads.end());
  // Those with a sole loss meet packed slots in training too.
  if (std::ranges::any_of(rest,
                          [](const NamedHead& head) { return head.second->sole_loss().empty(); }))
    return run(rest, rois, found, blocks::roi_align);
  return on_filled_slots(rois, found, [&](Rois slots, Tensors so_far, const Pooler& pool) {
    return run(rest, slots, std::move(so_far), pool);
  });
}

bool MaskRcnn::is_class_tensor(const std::string& name) const {
  return std::ranges::any_of(heads, [&](const auto& head) {
    return name.starts_with(head.first + ".") &&
           head.second->is_class_tensor(name.substr(head.first.size() + 1));
  });
}

std::vector<Tensor> MaskRcnn::features(const Tensor& images) {
  return pyramid(blocks::normalize(images, spec.model));
}

std::vector<Tensor> MaskRcnn::pyramid(const Tensor& pixels) {
  std::vector<Tensor> levels = fpn->forward(maps_of(*backbone, pixels, is_fpn(*fpn)));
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

RoiAlignOptions MaskRcnn::pooling(int size, const Tensor& map, const Tensor& pixels) const {
  const auto stride = static_cast<uint64_t>(pixels.size(2) / map.size(2));
  if (!std::has_single_bit(stride) ||
      map.size(3) * static_cast<int64_t>(stride) != pixels.size(3)) {
    refuse("a head's own map is [{}] for images of [{}]; its stride must be a power of two",
           fmt::join(map.sizes(), ", "), fmt::join(pixels.sizes(), ", "));
  }
  RoiAlignOptions options = pooling(size);
  options.min_level = std::countr_zero(stride);
  return options;
}

int MaskRcnn::pooled_levels() const {
  const FpnSpec& all = spec.model.fpn;
  return std::clamp(spec.model.roi_align.max_level, all.min_level, all.max_level) - all.min_level +
         1;
}

}  // namespace maskwright
