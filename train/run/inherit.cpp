#include <algorithm>
#include <functional>
#include <initializer_list>
#include <string_view>

#include <maskwright/core/log.h>
#include <maskwright/core/spec/differences.h>
#include <maskwright/train/run/inherit.h>

namespace maskwright {
namespace {

bool starts_with_any(const std::string& key, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts,
                             [&](std::string_view start) { return key.starts_with(start); });
}

bool is_architecture(const std::string& key) {
  return starts_with_any(key, {"task", "model.", "data.fit"}) &&
         !starts_with_any(key, {"model.pretrained", "model.skip_pretrained", "model.enable_qat",
                                "model.unet.class_weights"});
}

/// With another value the weights still load, but compute something else.
bool is_convention(const std::string& key) {
  return starts_with_any(key, {"model.pixel_", "model.stride_in_1x1", "model.bn_epsilon",
                               "model.roi_align.", "model.box_head.delta_weights"});
}

/// The training data may move: the run compares its contents instead.
bool may_change(const std::string& key) {
  return starts_with_any(key, {"device",
                               "precision",
                               "fast_path",
                               "data.train.",
                               "data.val.",
                               "data.test.",
                               "data.workers",
                               "evaluate.",
                               "train.steps",
                               "train.epochs",
                               "train.batch_size",
                               "train.accumulate",
                               "train.checkpoint_every",
                               "train.keep_checkpoints",
                               "train.evaluate_every",
                               "train.log_every",
                               "train.early_stop.",
                               "train.max_bad_steps",
                               "train.peer_timeout",
                               "train.tensorboard"});
}

/// Takes `source`'s value for each key that `spec` leaves open and that `wanted` picks.
Spec fill_from(Spec spec, const Spec& source,
               const std::function<bool(const Difference&)>& wanted) {
  std::set<std::string> given;
  for (const Difference& setting : settings_of(spec)) given.insert(setting.key);
  std::vector<std::string> overrides;
  for (const Difference& difference : differences(spec, source)) {
    if (given.contains(difference.key) || !wanted(difference)) continue;
    overrides.push_back(difference.key + "=" + difference.new_value);
  }
  apply_overrides(spec, overrides);
  return spec;
}

}  // namespace

Spec inherit_architecture(Spec spec, const Checkpoint& pretrained) {
  spec = fill_from(std::move(spec), pretrained.spec,
                   [](const Difference& difference) { return is_architecture(difference.key); });
  for (const auto& [key, theirs, ours] : differences(pretrained.spec, spec)) {
    if (!is_convention(key)) continue;
    log_warning(
        "{} is {}, but the pretrained weights learned with {}; leave the key out to keep that", key,
        ours, theirs);
  }
  return spec;
}

Spec inherit_choices(Spec spec, const Spec& saved, const std::set<std::string>& inherited) {
  const bool counts_epochs = spec.train.epochs.has_value();
  return fill_from(std::move(spec), saved, [&](const Difference& difference) {
    if (difference.key == "train.steps") return !counts_epochs;
    // Here `auto` leaves no choice to keep: it means unused, or follows the machine each time.
    if (difference.key.ends_with("epochs") || difference.key == "device") return false;
    return difference.old_value == "auto" || inherited.contains(difference.key);
  });
}

void check_same_run(const Spec& saved, const Spec& spec, const std::filesystem::path& run_dir) {
  std::string changes;
  for (const Difference& difference : differences(saved, spec)) {
    if (may_change(difference.key)) continue;
    changes += fmt::format("{}{}: {} -> {}", changes.empty() ? "" : "; ", difference.key,
                           difference.old_value, difference.new_value);
  }
  if (changes.empty()) return;
  refuse(
      "{} holds a run with another spec ({}). Undo that to resume it, or train into another "
      "folder; "
      "model.pretrained={} starts from its weights",
      run_dir.string(), changes, (run_dir / "last.safetensors").string());
}

}  // namespace maskwright
