
#include <algorithm>
#include <cmath>

#include <maskwright/tasks/mask_rcnn/fit_anchors.h>
#include <maskwright/tasks/mask_rcnn/limits.h>
#include <maskwright/tasks/mask_rcnn/presets.h>
#include <maskwright/train/run/quantile.h>
#include <maskwright/train/run/task_recipe.h>

namespace maskwright {

namespace {

// On a GPU, images are enlarged until this share of the objects is smaller than kSmallObject.
constexpr double kSmallQuantile = 0.2;

constexpr double kSmallObject = 40;

constexpr double kMaxZoom = 2;

constexpr double kRareShare = 0.5;  // Rare: in fewer images than this share of the median class.

/// How much to enlarge images whose objects would otherwise be too small for the finest level.
double zoom_for_small_objects(const Dataset& set) {
  std::vector<double> sides;
  for (const Object& object : set.objects) {
    if (!object.crowd) sides.push_back(std::sqrt(object.box.width * object.box.height));
  }
  if (sides.empty()) return 1;
  return std::clamp(kSmallObject / quantile(sides, kSmallQuantile), 1.0, kMaxZoom);
}

double repeat_threshold_for(const Dataset& set) {
  std::vector<double> images_with(set.classes.size());
  std::vector<int32_t> last_image(set.classes.size(), -1);
  for (const Object& object : set.objects) {
    if (object.crowd || last_image[object.category] == object.image) continue;
    last_image[object.category] = object.image;
    ++images_with[object.category];
  }
  std::erase(images_with, 0.0);
  if (images_with.empty()) return 0;
  const double rare = kRareShare * quantile(images_with, 0.5);
  return quantile(images_with, 0) < rare ? tidy(rare / static_cast<double>(set.images.size())) : 0;
}

class Recipe : public TaskRecipe {
  Numbers numbers(const Spec& spec) const override {
    return {.gpu_size = {832, 1344},
            .cpu_size = {256, 384},
            .size_quantile = 0.9,
            .adamw_rate = 2e-4,
            .sgd_rate = 0.01,
            .scale_jitter = {0.6, 1.4},
            .color_jitter = 0.2,
            .copy_paste = 0,
            .freeze = true,
            .length = preset_length(spec),
            // Under ten minutes on two cores.
            .most_cpu_steps = spec.model.preset == Preset::kFast ? 600 : 1000};
  }

  void apply_preset(Spec& spec, std::optional<bool> gpu) const override {
    fill_from_preset(spec, gpu);
  }

  double zoom(const Dataset& set) const override { return zoom_for_small_objects(set); }

  void fit(Spec& spec, const Dataset& set) const override {
    if (!spec.data.repeat_threshold) spec.data.repeat_threshold = repeat_threshold_for(set);
    spec.model.anchors = fit_anchors(spec, set);
    augment_for_preset(spec, set);
  }

  void raise_limits(Spec& spec, const Dataset& set,
                    const std::set<std::string>& fixed) const override {
    raise_object_limits(spec, set, fixed);
  }
};

}  // namespace

const TaskRecipe& TaskRecipe::mask_rcnn() {
  static const Recipe part;
  return part;
}

}  // namespace maskwright
