#include <maskwright/losses/segmentation.h>
#include <maskwright/models/task_model.h>
#include <maskwright/models/unet.h>

namespace maskwright {

namespace {

Tensor class_weights(const Model& model) {
  std::vector<double> weights = model.spec.model.unet.class_weights;
  weights.resize(model.classes.size(), 1);
  return at::tensor(weights, at::kDouble).to(model.device(), at::kFloat);
}

class Network : public TaskModel {
  std::shared_ptr<Model> build(const Spec& spec, const Classes& classes) const override {
    return std::make_shared<Unet>(spec, classes);
  }

  Pass pass(Model& model, Model* teacher_model) const override {
    return [student = &dynamic_cast<Unet&>(model), teacher = dynamic_cast<Unet*>(teacher_model),
            weights = class_weights(model)](const Tensors& batch) {
      const Tensor& images = batch.at("images");
      const Tensor& labels = batch.at("labels");
      TrainStep step{*student, batch};
      const Tensor logits = student->forward(images, step.features);
      step.heads["head"] = {{{"logits", logits}}, {{"labels", labels}}};
      step.losses = segmentation_losses(logits, labels, weights, student->spec.model.unet.loss);
      if (teacher != nullptr) {
        const Tensor taught = [&] {
          const at::NoGradGuard no_grad;
          return teacher->forward(images);
        }();
        step.losses["distill"] =
            student->spec.train.distill.weight * segmentation_distillation(logits, taught, labels);
      }
      return step;
    };
  }
};

}  // namespace

const TaskModel& TaskModel::unet() {
  static const Network part;
  return part;
}

}  // namespace maskwright
