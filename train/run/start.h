#pragma once

#include <optional>

#include <maskwright/core/checkpoint.h>
#include <maskwright/data/sets/split.h>
#include <maskwright/train/run/defaults.h>

// How a new run settles its spec. `check` takes the same steps.
namespace maskwright {

struct Start {
  Spec spec;                             // With what it inherits.
  std::optional<Checkpoint> pretrained;  // Without tensors.
  SplitHistory history;
};

/// Takes up `model.preset`, and what `model.pretrained` brings if that is a checkpoint or a run of
/// ours.
[[nodiscard]] Start start_of(Spec given, const Machine& machine, bool may_download);

/// `with_defaults` for a spec that has its preset's keys already.
[[nodiscard]] Spec fill_autos(Spec spec, const Dataset& train_set, const Machine& machine);

/// Adds what is inherited only if the training set suits it.
void inherit_for_data(Start& start, const Dataset& train_set);

/// The spec with every choice made.
[[nodiscard]] Spec choose_for_data(const Start& start, const Dataset& train_set,
                                   const Machine& machine);

/// Raises the limits that `set` needs higher, inherited ones too, but none that `given` sets.
void raise_limits(Spec& spec, const Spec& given, const Dataset& set);

}  // namespace maskwright
