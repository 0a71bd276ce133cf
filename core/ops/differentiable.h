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

/// Makes one autograd node of a pair of functions. Inputs may be undefined.
TensorVector differentiable(const TensorVector& inputs, const Forward& forward, Backward backward);

[[nodiscard]] bool needs_gradient(const Tensor& tensor);

/// The grad() of a parameter that `execution()` lets a kernel add to; otherwise undefined.
[[nodiscard]] Tensor in_place_gradient(const Tensor& parameter);

}  // namespace maskwright::ops
