#include <functional>

#include <maskwright/core/log.h>
#include <maskwright/core/spec/differences.h>
#include <maskwright/core/spec/traits.h>
#include <maskwright/train/run/inherit.h>

namespace maskwright {
namespace {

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
  spec = fill_from(std::move(spec), pretrained.spec, [](const Difference& difference) {
    return has_trait(difference.key, kInherited);
  });
  for (const auto& [key, theirs, ours] : differences(pretrained.spec, spec)) {
    if (!has_trait(key, kConvention)) continue;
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
    if (has_trait(difference.key, kResumable)) continue;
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
