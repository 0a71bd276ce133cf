#include <maskwright/core/log.h>
#include <maskwright/models/task_model.h>
#include <maskwright/train/objective.h>

namespace maskwright {

Objective make_objective(Model& model, Model* teacher) {
  return make_objective(model, teacher, {});
}

Objective make_objective(Model& model, Model* teacher, std::function<void(TrainStep&)> change) {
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
  return [pass = task<TaskModel>(model.spec).pass(model, teacher),
          change = std::move(change)](Tensors batch) {
    if (change) batch.erase(kLossGradient);
    TrainStep step = pass(batch);
    if (change) change(step);
    if (step.losses.empty()) refuse("no loss is left to train");
    for (auto& [name, loss] : step.losses) {
      if (!loss.defined() || loss.numel() != 1)
        refuse("the loss `{}` must be one number; take its mean", name);
      if (name == "loss" || name == "step" || name == "learning_rate" || name == "gradient_norm")
        refuse("a loss cannot be named `{}`, which metrics.jsonl uses", name);
      if (loss.dim() > 0 || loss.scalar_type() != at::kFloat)
        loss = loss.reshape({}).to(at::kFloat);
    }
    return std::move(step.losses);
  };
}

}  // namespace maskwright
