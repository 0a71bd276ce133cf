#pragma once

#include <maskwright/data/sets/split.h>

namespace maskwright {

/// All training sources as one set, before any split.
[[nodiscard]] Dataset load_train_sources(const Spec& spec, const LoadOptions& options,
                                         Faults& faults);

/// What `load_dataset` gives for `spec.data.train` in training, and the images held out of it.
[[nodiscard]] SplitSets load_train_sets(const Spec& spec, const SplitHistory& history);

}  // namespace maskwright
