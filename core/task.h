#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include <maskwright/core/spec.h>

namespace maskwright {

/// A task is one folder of tasks/, and all other code reaches it through `task<Part>`. Its
/// interface has a part for each layer, so that a program links only those that it can:
///
///   TaskTraits    below                       what its spec means
///   TaskOutputs   runtime/task_outputs.h      a network's outputs as a prediction
///   TaskData      data/task_data.h            its labels and batches
///   TaskScoring   eval/task_scoring.h         its figures, pictures and report page
///   TaskRecipe    train/run/task_recipe.h     its defaults
///   TaskModel     models/task_model.h         its network and objective
///   TaskExport    export/onnx/task_export.h   the outputs of its ONNX file
///
/// `subject` is a Spec or an Evaluation.
template <typename Part>
[[nodiscard]] const Part& task(const auto& subject) {
  return subject.task == TaskKind::kUnet ? Part::unet() : Part::mask_rcnn();
}

struct TaskTraits {
  static const TaskTraits& mask_rcnn();
  static const TaskTraits& unet();

  std::string_view name;   // As a spec gives it.
  std::string_view unit;   // What its labels are counted in.
  bool finds_objects;      // A Prediction has detections, and no map of labels.
  int first_label;         // Of the first class; a label below it is the background.
  int size_step;           // The sides of its input are multiples of this.
  std::optional<Fit> fit;  // How images fill the input; empty leaves it to `data.fit`.
  const char* input_name;  // In an exported file.
  std::vector<std::string> figure_rows;  // Of the table of its figures.
  size_t figure_columns;
};

}  // namespace maskwright
