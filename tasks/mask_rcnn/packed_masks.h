#pragma once

#include <maskwright/core/ops/detection/sampling.h>
#include <maskwright/models/rcnn/roi_heads.h>

namespace maskwright {

/// An order of the batch's mask slots in which those in use come first.
struct Packing {
  Tensor slots;  // int64 [N * R]: the slot in each row.
  Tensor rows;   // int64 [N * R]: the row of each slot.
};

/// valid: bool [N, R].
[[nodiscard]] Packing pack(const Tensor& valid);

/// The mask loss times `weight`, at the cost of the slots in use: the device chooses how many
/// eighths of the rows the head runs on. So that one choice covers both passes, the head's backward
/// pass runs here too and adds to its parameters' grad(). The caller must therefore call
/// backward(), and give the result the gradient `loss_gradient`.
///
/// pooled: [N * R, C, S, S] in packed order. labels: [N, R], from 0 to K. The head must keep no
/// statistics.
[[nodiscard]] Tensor packed_mask_loss(MaskHead& head, const Tensor& pooled, const Packing& packing,
                                      const Tensor& labels, const ops::MaskTargets& targets,
                                      double weight, const Tensor& loss_gradient);

}  // namespace maskwright
