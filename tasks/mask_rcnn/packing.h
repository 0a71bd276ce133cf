#pragma once

#include <maskwright/core/ops/detection/packing.h>
#include <maskwright/models/train_step.h>

namespace maskwright {

/// A head, and the heads of masks that follow it on the same slots.
struct HeadChain {
  struct Link {
    std::string name;
    RoiHead* head = nullptr;
    size_t input = 0;  // Its place in `pooled`.
    HeadStep step;     // With the ROIs and targets, in their own order.
  };
  std::vector<Link> links;
  std::vector<Tensor> pooled;  // [N * R, C, S, S] each, in packed order if there is one.
  ops::Packing packing;
};

/// Adds `more` to `losses`, and refuses a name that is there already.
void add_losses(Tensors& losses, Tensors more, const std::string& head);

/// Runs the heads on all slots, and leaves their outputs in their steps.
[[nodiscard]] Tensors chain_losses(HeadChain& chain);

/// Each head's sole loss, at the cost of the slots in use: the device chooses how many of
/// the rows the heads run on. So that one choice covers both passes, their backward pass runs here
/// too and adds to their parameters' grad(). The caller must therefore call backward(), and give
/// each result the gradient `loss_gradient`. The heads must have no BatchNorm.
[[nodiscard]] Tensors packed_losses(const HeadChain& chain, const Tensor& loss_gradient);

}  // namespace maskwright
