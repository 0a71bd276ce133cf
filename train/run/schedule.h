#pragma once

#include <cstdint>

#include <maskwright/core/train_spec.h>

namespace maskwright {

/// The rate of the step that follows `step` finished ones. `spec` has no `auto` left.
[[nodiscard]] double learning_rate_at(const TrainSpec& spec, int64_t step);

}  // namespace maskwright
