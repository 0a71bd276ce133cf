#pragma once

#include <functional>
#include <memory>

#include <maskwright/core/task.h>
#include <maskwright/models/model.h>

namespace maskwright {

/// An entry that the trainer adds to a batch: the fp32 scalar that its backward() will hand to each
/// loss. Knowing it, an objective can skip the slots that are not in use.
inline constexpr const char* kLossGradient = "loss_gradient";

/// The part of a task (core/task.h) that makes its network and its losses.
class TaskModel {
 public:
  static const TaskModel& mask_rcnn();
  static const TaskModel& unet();
  virtual ~TaskModel() = default;

  [[nodiscard]] virtual std::shared_ptr<Model> build(const Spec& spec,
                                                     const Classes& classes) const = 0;

  /// As `make_objective`. `teacher` may be null.
  [[nodiscard]] virtual std::function<Tensors(const Tensors&)> objective(Model& model,
                                                                         Model* teacher) const = 0;
};

}  // namespace maskwright
