#pragma once

#include <cstdint>

#include <maskwright/core/spec.h>

namespace maskwright {

struct Dataset;

/// What the defaults need to know about where a run takes place.
struct Machine {
  bool gpu = true;
  int ranks = 1;
  int64_t gpu_memory = 0;  // Bytes on one GPU; 0 assumes enough.
};

/// Gives every `auto` in `spec` a value that suits the training set and the machine, and raises the
/// limits on proposals and detections that it leaves open, if the images hold many objects.
[[nodiscard]] Spec with_defaults(Spec spec, const Dataset& train_set, const Machine& machine);

/// Steps in one pass over the data. The spec's image size and batch size must be set.
[[nodiscard]] double steps_per_epoch(const Spec& spec, const Dataset& train_set, int ranks);

}  // namespace maskwright
