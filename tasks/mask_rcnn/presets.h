#pragma once

#include <optional>

#include <maskwright/core/spec.h>
#include <maskwright/data/dataset.h>

// What `model.preset` stands for. docs/models.md has the measurements behind it.
namespace maskwright {

/// As TaskRecipe::apply_preset.
void fill_from_preset(Spec& spec, std::optional<bool> gpu);

/// A factor on the number of steps.
[[nodiscard]] double preset_length(const Spec& spec);

/// Chooses the augmentations that only presets use.
void augment_for_preset(Spec& spec, const Dataset& set);

}  // namespace maskwright
