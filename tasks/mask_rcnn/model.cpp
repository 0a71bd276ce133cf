#include <maskwright/models/mask_rcnn.h>
#include <maskwright/models/task_model.h>
#include <maskwright/tasks/mask_rcnn/objective.h>

namespace maskwright {

namespace {

class Network : public TaskModel {
  std::shared_ptr<Model> build(const Spec& spec, const Classes& classes) const override {
    return std::make_shared<MaskRcnn>(spec, classes);
  }

  Pass pass(Model& model, Model* teacher) const override {
    return [&detector = dynamic_cast<MaskRcnn&>(model), tutor = dynamic_cast<MaskRcnn*>(teacher)](
               const Tensors& batch) { return mask_rcnn_pass(detector, batch, tutor); };
  }
};

}  // namespace

const TaskModel& TaskModel::mask_rcnn() {
  static const Network part;
  return part;
}

}  // namespace maskwright
