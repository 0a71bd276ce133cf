#include <algorithm>

#include <maskwright/core/hub/hub.h>
#include <maskwright/core/io/hub_name.h>
#include <maskwright/core/spec/differences.h>
#include <maskwright/core/task.h>
#include <maskwright/core/unicode/forms.h>
#include <maskwright/data/pixel_defaults.h>
#include <maskwright/train/run/inherit.h>
#include <maskwright/train/run/run_state.h>
#include <maskwright/train/run/start.h>
#include <maskwright/train/run/task_recipe.h>

namespace maskwright {

Start start_of(Spec given, const Machine& machine, bool may_download) {
  Spec preset = given;
  task<TaskRecipe>(given).apply_preset(preset, machine.gpu);
  const std::string& name = preset.model.pretrained;
  if (name == "none" || name == "imagenet") return {preset};
  if (std::error_code ignored;
      !may_download && (means_coco(name, name) || !std::filesystem::exists(name, ignored)))
    return {preset};
  const std::filesystem::path file = find_weights(name);
  if (!is_checkpoint(file)) return {preset};

  Checkpoint pretrained = read_checkpoint(file);
  pretrained.weights.clear();
  pretrained.training_state.clear();
  Start start{inherit_architecture(given, pretrained)};
  // A checkpoint decides the layers that it has, and a preset adds to them.
  if (!given.named_keys.contains("model.heads")) start.spec.model.heads.merge(preset.model.heads);
  // The channels follow the data, since the first layer can be shared out among any.
  if (const char* key = "model.input_channels"; !given.named_keys.contains(key)) {
    start.spec.model.input_channels = given.model.input_channels;
    start.spec.named_keys.erase(key);
  }
  if (DataSpec& data = start.spec.data; is_split(data) && is_split(pretrained.spec.data)) {
    if (!data.split_seed) data.split_seed = pretrained.spec.data.split_seed;
    start.history.held_out = pretrained.spec.data.held_out;
    if (const auto state = noted_state(pretrained, file)) start.history.trained = state->trained;
  }
  start.pretrained = std::move(pretrained);
  return start;
}

void inherit_for_data(Start& start, const Dataset& train_set) {
  if (!start.pretrained) return;
  std::set<std::string> names;
  for (const Category& category : train_set.classes) names.insert(composed(category.name));
  // With all its classes this is a retraining, after pruning or labelling more, and no new problem.
  const bool goes_on = std::ranges::all_of(start.pretrained->classes, [&](const Category& known) {
    return names.contains(composed(known.name));
  });
  DataSpec& data = start.spec.data;
  if (goes_on && !data.image_size) data.image_size = start.pretrained->spec.data.image_size;
}

Spec choose_for_data(const Start& start, const Dataset& train_set, const Machine& machine) {
  Spec spec = start.spec;
  spec.data.trained_scale.reset();  // A spec that an earlier run saved has that run's.
  choose_pixels(spec, train_set, start.pretrained ? &start.pretrained->spec : nullptr);
  spec = fill_autos(std::move(spec), train_set, machine);
  hint_at_tiles(spec, train_set);
  return spec;
}

void raise_limits(Spec& spec, const Spec& given, const Dataset& set) {
  std::set<std::string> fixed;
  for (const Difference& setting : settings_of(given)) fixed.insert(setting.key);
  task<TaskRecipe>(spec).raise_limits(spec, set, fixed);
}

}  // namespace maskwright
