#pragma once

#include <maskwright/models/train_step.h>

namespace maskwright {

/// An order of a head's slots in which those in use come first.
struct Packing {
  Tensor slots;  // int64 [N * R]: the slot in each row.
  Tensor rows;   // int64 [N * R]: the row of each slot.
};

/// valid: bool [N, R].
[[nodiscard]] Packing pack(const Tensor& valid);

/// A head's sole loss, at the cost of the slots in use: the device chooses how many
/// eighths of the rows the head runs on. So that one choice covers both passes, the head's backward
/// pass runs here too and adds to its parameters' grad(). The caller must therefore call
/// backward(), and give the result the gradient `loss_gradient`.
///
/// pooled: [N * R, C, S, S] in packed order. `step` has the ROIs and targets, in their own order.
/// The head must keep no statistics.
[[nodiscard]] Tensor packed_loss(RoiHead& head, const Tensor& pooled, const Packing& packing,
                                 const HeadStep& step, const Tensor& loss_gradient);

}  // namespace maskwright
