#include <maskwright/core/log.h>
#include <maskwright/train/mask_rcnn_objective.h>
#include <maskwright/train/objective.h>
#include <maskwright/train/unet_objective.h>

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
  if (model.spec.task == TaskKind::kUnet) return make_unet_objective(model, teacher);
  return [&detector = dynamic_cast<MaskRcnn&>(model), tutor = dynamic_cast<MaskRcnn*>(teacher)](
             const Tensors& batch) { return mask_rcnn_pass(detector, batch, tutor).losses; };
}

}  // namespace maskwright
