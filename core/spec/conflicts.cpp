#include <fmt/format.h>

#include <algorithm>
#include <regex>
#include <set>

#include <maskwright/core/limits.h>
#include <maskwright/core/spec/builder.h>
#include <maskwright/core/task.h>

namespace maskwright::spec_detail {
namespace {

constexpr size_t kMaxAnchorShapes = 32;  // What the proposal kernels have room for.
constexpr size_t kMaxPatternLength = 1000;

struct Rules {
  std::vector<Conflict> broken;

  void require(bool holds, std::string key, std::string cause) {
    if (!holds) broken.push_back({std::move(key), std::move(cause)});
  }
};

bool is_device(const std::string& name) {
  if (name == "auto" || name == "cpu" || name == "cuda") return true;
  return name.starts_with("cuda:") && name.size() > 5 && name.size() < 9 &&
         name.find_first_not_of("0123456789", 5) == std::string::npos;
}

bool is_identifier(const std::string& name) {
  return !name.empty() && std::ranges::all_of(name, [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
  });
}

bool is_regex(const std::string& pattern) {
  if (pattern.size() > kMaxPatternLength) return false;
  try {
    const std::regex compiled(pattern);
    return true;
  } catch (const std::regex_error&) {
    return false;
  }
}

void check_classes(Rules& rules, const std::vector<MaskClass>& classes) {
  std::set<std::string> names;
  std::set<int> values;
  for (const MaskClass& entry : classes) names.insert(entry.name);
  for (const MaskClass& entry : classes) {
    rules.require(!entry.name.empty(), "data.classes", "each class needs a name");
    rules.require(values.insert(entry.value).second, "data.classes",
                  fmt::format("the value {} may have only one class", entry.value));
    rules.require(entry.maps_to.empty() || names.contains(entry.maps_to), "data.classes",
                  fmt::format("{} maps to {}, which is not among them", entry.name, entry.maps_to));
    rules.require(!entry.color || std::ranges::max(*entry.color) <= 255, "data.classes",
                  "a colour is three numbers from 0 to 255");
  }
}

void check_data(Rules& rules, const DataSpec& data) {
  for (const auto& [name, source] :
       {std::pair{"train", &data.train}, {"val", &data.val}, {"test", &data.test}}) {
    rules.require(
        source->mask_lists.empty() || source->mask_lists.size() == source->image_lists.size(),
        fmt::format("data.{}.mask_lists", name), "must have one file for each of image_lists");
  }
  const auto& scale = data.augment.scale;
  rules.require(!scale || (*scale)[0] <= (*scale)[1], "data.augment.scale",
                "the least factor must come first");
  for (const auto& [low, high] : data.pixel_range.value_or(std::vector<std::array<double, 2>>())) {
    rules.require(high - low > 1e-30, "data.pixel_range", "the lower sample must come first");
  }
  rules.require(std::ssize(data.channels) <= kMaxChannels, "data.channels",
                fmt::format("may list up to {}", kMaxChannels));
  check_classes(rules, data.classes);
  const std::set<std::string> attributes(data.attributes.begin(), data.attributes.end());
  rules.require(std::ssize(data.attributes) <= kMaxAttributes, "data.attributes",
                fmt::format("must hold at most {} names", kMaxAttributes));
  rules.require(attributes.size() == data.attributes.size() && !attributes.contains(""),
                "data.attributes", "each needs a name of its own");
}

void check_image_size(Rules& rules, const Spec& spec) {
  if (!spec.data.image_size) return;
  const TaskTraits& traits = task<TaskTraits>(spec);
  const auto round_up = [step = traits.size_step](int64_t side) {
    return (side + step - 1) / step * step;
  };
  const int height = (*spec.data.image_size)[0];
  const int width = (*spec.data.image_size)[1];
  rules.require(height == round_up(height) && width == round_up(width), "data.image_size",
                fmt::format("task {} needs multiples of {}, such as [{}, {}]", traits.name,
                            traits.size_step, round_up(height), round_up(width)));
}

void check_model(Rules& rules, const ModelSpec& model) {
  rules.require(!model.backbone.empty(), "model.backbone", "must be a name, such as resnet50");
  rules.require(is_regex(model.skip_pretrained), "model.skip_pretrained",
                fmt::format("must be a regular expression of up to {} bytes", kMaxPatternLength));

  rules.require(model.mask_resolution % 4 == 0, "model.mask_resolution", "must be a multiple of 4");
  rules.require(model.fpn.min_level <= model.fpn.max_level, "model.fpn.max_level",
                "must not be below model.fpn.min_level");
  rules.require(model.fpn.min_level <= model.roi_align.max_level, "model.roi_align.max_level",
                "must not be below model.fpn.min_level");
  const auto& ratios = model.anchors.aspect_ratios;
  const size_t shapes = (ratios ? ratios->size() : 1) * model.anchors.scales_per_octave;
  rules.require(
      shapes >= 1 && shapes <= kMaxAnchorShapes, "model.anchors.aspect_ratios",
      fmt::format("with scales_per_octave it must give 1 to {} shapes", kMaxAnchorShapes));
  rules.require(model.rpn.negative_iou <= model.rpn.positive_iou, "model.rpn.positive_iou",
                "must not be below model.rpn.negative_iou");
  const BoxHeadSpec& box = model.box_head;
  rules.require(box.background_iou_low < box.background_iou_high,
                "model.box_head.background_iou_high", "must be above background_iou_low");
  rules.require(model.rois_per_image * box.foreground_fraction >= 1, "model.rois_per_image",
                "model.box_head.foreground_fraction of that is less than one box");
  rules.require(!model.neck.empty(), "model.neck", "must be a name, such as fpn");
  for (const auto& [name, keys] : model.heads) {
    rules.require(is_identifier(name) && !keys.contains(""), "model.heads",
                  "a head's name is letters, digits and _, and each of its keys needs a name");
  }
  const auto& weights = model.unet.class_weights;
  rules.require(weights.empty() || std::ranges::max(weights) > 0, "model.unet.class_weights",
                "one of them must be above 0");
}

void check_train(Rules& rules, const TrainSpec& train) {
  rules.require(std::ranges::is_sorted(train.decay_steps), "train.decay_steps", "must rise");
  const size_t drops = train.decay_steps.empty() ? 2 : train.decay_steps.size();
  rules.require(train.decay_levels.empty() || train.decay_levels.size() == drops,
                "train.decay_levels",
                fmt::format("must have a level for each of the {} train.decay_steps", drops));
}

}  // namespace

std::vector<Conflict> find_conflicts(const Spec& spec) {
  Rules rules;
  rules.require(is_device(spec.device), "device", "must be auto, cpu, cuda or cuda:N");
  check_data(rules, spec.data);
  check_image_size(rules, spec);
  check_model(rules, spec.model);
  check_train(rules, spec.train);
  return std::move(rules.broken);
}

}  // namespace maskwright::spec_detail
