#include <ATen/ATen.h>

#include <maskwright/core/log.h>
#include <maskwright/losses/segmentation.h>
#include <maskwright/models/unet.h>
#include <maskwright/train/unet_objective.h>

namespace maskwright {
namespace {

Unet* checked_teacher(const Model& student, Model* teacher) {
  if (teacher == nullptr) return nullptr;
  const std::string file = student.spec.train.distill.teacher.string();
  auto* unet = dynamic_cast<Unet*>(teacher);
  if (unet == nullptr) refuse("{}: the teacher of a UNet must be a UNet", file);
  if (unet->classes.size() != student.classes.size()) {
    refuse("{}: the teacher has {} classes, but the data has {}", file, unet->classes.size(),
           student.classes.size());
  }
  if (unet->spec.model.input_channels != student.spec.model.input_channels) {
    refuse("{}: the teacher takes {} channels, but model.input_channels is {}", file,
           unet->spec.model.input_channels, student.spec.model.input_channels);
  }
  unet->eval();
  return unet;
}

Tensor class_weights(const Model& model) {
  std::vector<double> weights = model.spec.model.unet.class_weights;
  weights.resize(model.classes.size(), 1);
  return at::tensor(weights, at::kDouble).to(model.device(), at::kFloat);
}

}  // namespace

Objective make_unet_objective(Model& model, Model* teacher_model) {
  return [student = &dynamic_cast<Unet&>(model), teacher = checked_teacher(model, teacher_model),
          weights = class_weights(model)](const Tensors& batch) {
    const Tensor& images = batch.at("images");
    const Tensor& labels = batch.at("labels");
    const Tensor logits = student->forward(images);
    Tensors losses = segmentation_losses(logits, labels, weights, student->spec.model.unet.loss);
    if (teacher != nullptr) {
      const Tensor taught = [&] {
        const at::NoGradGuard no_grad;
        return teacher->forward(images);
      }();
      losses["distill"] =
          student->spec.train.distill.weight * segmentation_distillation(logits, taught, labels);
    }
    return losses;
  };
}

}  // namespace maskwright
