#pragma once

#include <functional>
#include <vector>

#include <maskwright/core/ops/execution.h>

namespace maskwright::ops {

using TensorVector = std::vector<Tensor>;

/// Returns the outputs and puts in `saved` what the backward pass needs.
using Forward = std::function<TensorVector(TensorVector& saved)>;

/// Returns a gradient, or an undefined tensor, for each input. It runs later and on another thread,
/// so it captures by value, and no activations: those belong in `saved`.
using Backward =
    std::function<TensorVector(const TensorVector& saved, const TensorVector& gradients)>;

/// Lets the reader of a ReLU's output take its gradient through that ReLU, in the kernel that makes
/// it. Doing so twice changes nothing, so the ReLU's own node skips the work only if this very
/// tensor reaches it, with nothing added.
struct Gate {
  Tensor passed;
};

/// Makes one autograd node of a pair of functions. Inputs may be undefined.
/// gate: if the first output comes from a ReLU.
TensorVector differentiable(const TensorVector& inputs, const Forward& forward, Backward backward,
                            std::shared_ptr<Gate> gate = {});

/// That of the node whose first output `x` is, or null.
[[nodiscard]] std::shared_ptr<Gate> gate_of(const Tensor& x);

[[nodiscard]] bool needs_gradient(const Tensor& tensor);

/// The grad() of a parameter that `execution()` lets a kernel add to; otherwise undefined.
[[nodiscard]] Tensor in_place_gradient(const Tensor& parameter);

}  // namespace maskwright::ops
