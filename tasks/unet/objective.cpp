#include <ATen/ATen.h>

#include <maskwright/losses/segmentation.h>
#include <maskwright/models/unet.h>
#include <maskwright/tasks/unet/objective.h>

namespace maskwright {
namespace {

Tensor class_weights(const Model& model) {
  std::vector<double> weights = model.spec.model.unet.class_weights;
  weights.resize(model.classes.size(), 1);
  return at::tensor(weights, at::kDouble).to(model.device(), at::kFloat);
}

}  // namespace

Objective make_unet_objective(Model& model, Model* teacher_model) {
  return [student = &dynamic_cast<Unet&>(model), teacher = dynamic_cast<Unet*>(teacher_model),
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
