#pragma once

#include <vector>

#include <maskwright/core/task.h>
#include <maskwright/runtime/predict.h>
#include <maskwright/runtime/views.h>

namespace maskwright {

/// The part of a task (core/task.h) that turns what its network gives into a prediction.
class TaskOutputs {
 public:
  static const TaskOutputs& mask_rcnn();
  static const TaskOutputs& unet();
  virtual ~TaskOutputs() = default;

  /// Entry `n` of what Predictor::predict gave, which is of this view.
  [[nodiscard]] virtual Prediction decode(const Arrays& outputs, int64_t n,
                                          const InputView& view) const = 0;

  /// The whole image's prediction, from that of each of its views.
  [[nodiscard]] virtual Prediction merge(const std::vector<InputView>& views,
                                         std::vector<Prediction> parts) const = 0;

  /// What Predictor::predict gives, from the outputs of an exported file.
  [[nodiscard]] virtual Arrays from_export(const Arrays& outputs, const Spec& spec) const = 0;
};

}  // namespace maskwright
