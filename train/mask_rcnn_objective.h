#pragma once

#include <maskwright/core/ops/sampling.h>
#include <maskwright/models/mask_rcnn.h>

namespace maskwright {

/// An entry that the trainer adds to a batch: the fp32 scalar that its backward() will hand to each
/// loss. Knowing it, the pass can skip the mask slots that are not in use.
inline constexpr const char* kLossGradient = "loss_gradient";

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
