#pragma once

#include <maskwright/core/ops/detection/sampling.h>
#include <maskwright/models/mask_rcnn.h>
#include <maskwright/models/task_model.h>

namespace maskwright {

/// One training pass: the losses, and the samples that they were taken on.
struct MaskRcnnPass {
  Tensors losses;
  ops::Samples anchors;
  ops::Samples rois;
  ops::MaskTargets masks;  // For the first `mask_slots` ROIs of each image.
};

/// batch: as in core/batch_layout.h, on the model's device. `teacher` may be null.
[[nodiscard]] MaskRcnnPass mask_rcnn_pass(MaskRcnn& model, const Tensors& batch,
                                          MaskRcnn* teacher = nullptr);

}  // namespace maskwright
