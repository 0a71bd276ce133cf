#pragma once

#include <maskwright/models/mask_rcnn.h>
#include <maskwright/models/task_model.h>

namespace maskwright {

/// One training pass. batch: on the model's device. `teacher` may be null.
[[nodiscard]] TrainStep mask_rcnn_pass(MaskRcnn& model, const Tensors& batch,
                                       MaskRcnn* teacher = nullptr);

}  // namespace maskwright
