#pragma once

#include <maskwright/models/model.h>
#include <maskwright/train/optimizer.h>

namespace maskwright {

/// The weights that are scored and saved: the average where there is one. Not copied.
[[nodiscard]] Tensors scored_weights(const Model& model, const Optimizer& optimizer);

/// A copy on the host of the scored weights and of all that training needs to go on exactly.
[[nodiscard]] Checkpoint take_snapshot(const Model& model, const Optimizer& optimizer);

/// The model of a snapshot with the weights that were being trained, built for `spec`.
[[nodiscard]] std::shared_ptr<Model> restore_model(Checkpoint snapshot, const Spec& spec);

void restore_optimizer(const Checkpoint& snapshot, Optimizer& optimizer);

}  // namespace maskwright
