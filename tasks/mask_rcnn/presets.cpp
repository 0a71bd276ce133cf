#include <algorithm>
#include <cmath>
#include <map>

#include <maskwright/core/spec/differences.h>
#include <maskwright/tasks/mask_rcnn/presets.h>

namespace maskwright {
namespace {

struct Choice {
  std::vector<std::pair<std::string, std::string>> keys;
  std::vector<std::string> heads;
  std::vector<std::string> heads_of_masks;
  double length = 1;
};

const Choice& choice_of(const Spec& spec) {
  static const std::map<Preset, Choice> choices{
      {Preset::kNone, {}},
      {Preset::kFast,
       {.keys = {{"model.backbone", "resnet18"},
                 {"model.fpn.channels", "64"},
                 {"model.rpn.test_post_nms_top_k", "300"},
                 {"model.rois_per_image", "256"},
                 {"model.box_head.fc_channels", "512"},
                 {"model.mask_head.channels", "64"},
                 {"train.learning_rate", "0.0005"}},
        .length = 1.25}},
      {Preset::kBalanced,
       {.keys = {{"model.pretrained", "facebook/detr-resnet-50"}},
        .heads_of_masks = {"fine_masks", "mask_scoring"}}},
      {Preset::kAccurate,
       {.keys = {{"model.backbone", "convnext_tiny"}},
        .heads = {"cascade"},
        .heads_of_masks = {"fine_masks", "mask_scoring"}}}};
  return choices.at(spec.model.preset.value_or(Preset::kNone));
}

/// A spec with such a key was written for the model that has no preset.
bool decides_model(const std::string& key) {
  for (const char* free : {"model.detection.", "model.include_mask", "model.input_channels"}) {
    if (key.starts_with(free)) return false;
  }
  return key.starts_with("model.") || key == "train.optimizer" || key == "train.learning_rate" ||
         key == "train.distill.teacher";
}

/// Whether turned objects would have other proportions than the labelled ones, as people would.
bool stands_upright(const Dataset& set) {
  constexpr double kClearlyLonger = 0.25;  // The logarithm of the ratio of the sides.
  std::vector<double> sums(set.classes.size());
  for (const Object& object : set.objects) {
    if (object.box.width > 0 && object.box.height > 0)
      sums[object.category] += std::log(object.box.width / object.box.height);
  }
  double lean = 0;
  for (const double sum : sums) lean += std::abs(sum);
  return lean > kClearlyLonger * static_cast<double>(set.objects.size());
}

}  // namespace

void fill_from_preset(Spec& spec, std::optional<bool> gpu) {
  std::set<std::string> given;
  for (const Difference& setting : settings_of(spec)) given.insert(setting.key);
  // In a spec that a program filled, a default cannot be told from a choice.
  const bool read = !spec.named_keys.empty();
  if (!spec.model.preset && gpu && read && std::ranges::none_of(given, decides_model))
    spec.model.preset = *gpu ? Preset::kBalanced : Preset::kFast;

  const Choice& choice = choice_of(spec);
  if (given.contains("model.backbone")) given.insert("model.pretrained");
  std::vector<std::string> overrides;
  for (const auto& [key, value] : choice.keys) {
    if (!given.contains(key)) overrides.push_back(key + "=" + value);
  }
  if (!overrides.empty()) apply_overrides(spec, overrides);
  if (given.contains("model.heads")) return;
  for (const std::string& head : choice.heads) spec.model.heads[head];
  for (const std::string& head : choice.heads_of_masks) {
    if (spec.model.include_mask) spec.model.heads[head];
  }
}

double preset_length(const Spec& spec) { return choice_of(spec).length; }

void augment_for_preset(Spec& spec, const Dataset& set) {
  if (spec.model.preset.value_or(Preset::kNone) == Preset::kNone) return;
  AugmentSpec& augment = spec.data.augment;
  if (!augment.quarter_turn) augment.quarter_turn = stands_upright(set) ? 0 : 0.75;
  // Where objects are few and large, a mosaic cuts most of them.
  constexpr size_t kDense = 10;
  if (!augment.mosaic) augment.mosaic = set.objects.size() >= kDense * set.images.size() ? 0.5 : 0;
}

}  // namespace maskwright
