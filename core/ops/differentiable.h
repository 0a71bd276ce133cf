#pragma once

#include <array>
#include <functional>
#include <utility>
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

/// Between a node and the reader of one of its outputs. If that output comes from a ReLU, the
/// reader may take its gradient through it, in the kernel that makes the gradient. Doing so twice
/// changes nothing, so the node skips the work only if this very tensor reaches it.
struct Gate {
  bool rectified = false;
  Tensor bits;              // The output's `SignBits`; may be undefined.
  Tensor rounded, factors;  // The output in 8 bits, until a reader takes it; may be undefined.
  Tensor passed;            // The reader's gradient, which nothing else holds.
  Tensor weigher;  // A map by which the node would like the gradient summed; may be undefined.
  Tensor moments;  // If so, perhaps fp32 [2, C]: the sums of `passed` and of its product with that.

  /// Whether `gradient` is the one that was passed. Forgets it.
  [[nodiscard]] bool has_passed(const Tensor& gradient) {
    return std::exchange(passed, {}).is_same(gradient);
  }
};

using Gates = std::array<std::shared_ptr<Gate>, 2>;  // Of the first outputs; any may be null.

/// Null but in a trainer's own pass: a program could ask for the gradient of a ReLU's output.
[[nodiscard]] std::shared_ptr<Gate> make_gate(bool rectified, const Tensor& bits = {});

/// Makes one autograd node of a pair of functions. Inputs may be undefined.
TensorVector differentiable(const TensorVector& inputs, const Forward& forward, Backward backward,
                            Gates gates = {});

/// That of the output `x`, or null.
[[nodiscard]] std::shared_ptr<Gate> gate_of(const Tensor& x);

[[nodiscard]] bool needs_gradient(const Tensor& tensor);

/// The matrix of which `weight` is a view as a 1 x 1 kernel; otherwise `weight` itself.
[[nodiscard]] Tensor parameter_behind(const Tensor& weight);

/// The grad() of a parameter that `execution()` lets a kernel add to; otherwise undefined.
[[nodiscard]] Tensor in_place_gradient(const Tensor& parameter);

}  // namespace maskwright::ops
