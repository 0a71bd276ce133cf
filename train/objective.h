#pragma once

#include <functional>

#include <maskwright/core/ops/tensors.h>
#include <maskwright/models/model.h>

namespace maskwright {

/// A batch on the model's device (core/batch_layout.h) to named fp32 scalars, whose sum is trained.
/// It reads nothing back to the host, and divides by `global_count`s.
using Objective = std::function<Tensors(const Tensors& batch)>;

/// The losses of the model's task. With a teacher, on the same device, there is also `distill`.
/// Both models must outlive the result.
[[nodiscard]] Objective make_objective(Model& model, Model* teacher = nullptr);

struct TrainStep;

/// The same, after `change` has had its say, as `TrainOptions::losses` does. It may be empty.
[[nodiscard]] Objective make_objective(Model& model, Model* teacher,
                                       std::function<void(TrainStep&)> change);

}  // namespace maskwright
