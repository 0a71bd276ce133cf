#pragma once

#include <functional>
#include <memory>

#include <maskwright/core/task.h>
#include <maskwright/models/model.h>
#include <maskwright/models/train_step.h>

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

  /// A batch on the model's device to its losses. Without kLossGradient, every head has its
  /// outputs.
  using Pass = std::function<TrainStep(const Tensors& batch)>;

  /// `teacher` may be null. Both must outlive the result.
  [[nodiscard]] virtual Pass pass(Model& model, Model* teacher) const = 0;
};

}  // namespace maskwright
