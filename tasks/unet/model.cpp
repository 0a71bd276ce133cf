#include <maskwright/models/task_model.h>
#include <maskwright/models/unet.h>
#include <maskwright/tasks/unet/objective.h>

namespace maskwright {

namespace {

class Network : public TaskModel {
  std::shared_ptr<Model> build(const Spec& spec, const Classes& classes) const override {
    return std::make_shared<Unet>(spec, classes);
  }

  std::function<Tensors(const Tensors&)> objective(Model& model, Model* teacher) const override {
    return make_unet_objective(model, teacher);
  }
};

}  // namespace

const TaskModel& TaskModel::unet() {
  static const Network part;
  return part;
}

}  // namespace maskwright
