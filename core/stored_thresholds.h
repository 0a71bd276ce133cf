#pragma once

#include <span>
#include <string>
#include <vector>

#include <maskwright/core/checkpoint.h>

// The least score of an object that counts, for each class, as checkpoints and exports keep it.
// It belongs to the weights that it was chosen for: whatever changes them must not copy it.
namespace maskwright {

/// {"version":1,"by_class":[0.31,0.62]}
[[nodiscard]] std::string thresholds_text(std::span<const double> thresholds);

/// Empty, with a warning, unless the text has a threshold from 0 to 1 for each of `classes`.
[[nodiscard]] std::vector<double> parse_thresholds(const std::string& text, size_t classes);

/// An empty list stores none.
void store_thresholds(std::span<const double> thresholds, Checkpoint& checkpoint);

/// Empty if it has none.
[[nodiscard]] std::vector<double> stored_thresholds(const Checkpoint& checkpoint);

}  // namespace maskwright
