#pragma once

#include <maskwright/core/task.h>
#include <maskwright/models/graph.h>
#include <maskwright/runtime/onnx/interface.h>

namespace maskwright {

/// The part of a task (core/task.h) that says what its ONNX file gives.
class TaskExport {
 public:
  static const TaskExport& mask_rcnn();
  static const TaskExport& unet();
  virtual ~TaskExport() = default;

  /// One sentence for each limit of TensorRT that an export of `spec` would pass, with its cure.
  [[nodiscard]] virtual std::vector<std::string> limits_passed(const Spec& /*spec*/) const {
    return {};
  }

  /// The recorded values that the outputs are made of, by any names.
  [[nodiscard]] virtual std::map<std::string, int> sources(const Graph& graph,
                                                           bool plain) const = 0;

  /// The file's outputs, in order, from those values in FP32.
  [[nodiscard]] virtual std::vector<std::pair<std::string, exporting::Shaped>> outputs(
      exporting::Builder& b, std::map<std::string, exporting::Shaped> sources,
      const exporting::Description& description) const = 0;

  /// Lowers the counts that cost time at inference, for images that hold up to `objects`, if known.
  virtual void trim_counts(ModelSpec& /*model*/, std::optional<int> /*objects*/) const {}

  /// Adds to a checkpoint's prediction what a Comparison needs. `last_map` is the last 4-D value.
  virtual void complete_reference(Tensors& /*prediction*/, const Tensor& /*last_map*/) const {}
};

}  // namespace maskwright
