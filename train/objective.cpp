#include <maskwright/core/log.h>
#include <maskwright/models/task_model.h>
#include <maskwright/train/objective.h>

namespace maskwright {

Objective make_objective(Model& model, Model* teacher) {
  if (teacher != nullptr) {
    if (teacher->spec.task != model.spec.task || teacher->classes.size() != model.classes.size()) {
      refuse("train.distill.teacher: it must be a model of the same task with the same {} classes",
             model.classes.size());
    }
    if (teacher->spec.model.input_channels != model.spec.model.input_channels) {
      refuse("train.distill.teacher: it takes {} channels, but model.input_channels is {}",
             teacher->spec.model.input_channels, model.spec.model.input_channels);
    }
    if (teacher->spec.model.mask_resolution != model.spec.model.mask_resolution) {
      log_warning("the teacher has another mask_resolution, so its masks are not imitated");
    }
    teacher->eval();
  }
  return task<TaskModel>(model.spec).objective(model, teacher);
}

}  // namespace maskwright
