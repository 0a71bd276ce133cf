#pragma once

#include <maskwright/train/objective.h>

namespace maskwright {

/// `make_objective` for a Unet: `cross_entropy`, `dice` or both, and `distill` with a teacher.
[[nodiscard]] Objective make_unet_objective(Model& model, Model* teacher);

}  // namespace maskwright
