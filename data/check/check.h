#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <maskwright/core/spec.h>
#include <maskwright/data/dataset.h>
#include <maskwright/data/faults.h>
#include <maskwright/data/sets/split.h>

namespace maskwright {

struct ClassCount {
  int64_t images = 0;
  int64_t amount = 0;  // Objects without crowds; for UNet, pixels.
};

struct CheckedSet {
  Dataset dataset;  // Without the records that are at fault.
  std::vector<FaultGroup> faults;
  std::vector<ClassCount> counts;  // One for each of the dataset's classes.

  /// Whether anything is left to learn from.
  [[nodiscard]] bool has_examples() const;
};

struct DataCheck {
  CheckedSet train;
  std::optional<CheckedSet> val;  // Its classes are matched to those of `train`.

  /// The faults that would stop training.
  [[nodiscard]] int64_t errors() const;
};

/// Reads the spec's data as training does, but gathers the faults instead of stopping at the first,
/// decodes every image and mask, and looks for validation images that are also trained on. The
/// faults of a set that is split count as those of `train`.
[[nodiscard]] DataCheck check_data(const Spec& spec, const SplitHistory& history = {});

}  // namespace maskwright
