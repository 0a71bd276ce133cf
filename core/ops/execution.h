#pragma once

#include <ATen/core/Tensor.h>

#include <functional>

namespace maskwright {

using Tensor = at::Tensor;

/// How the blocks of a network compute on this thread. The default suits a hand-written loop.
struct Execution {
  at::ScalarType dtype = at::kFloat;  // Of activations. Parameters are always fp32.
  bool fused = true;                  // false runs stock LibTorch layers, which define the result.
  // Fused layers add straight into a parameter's existing grad(), which saves a pass over it, and
  // hand autograd nothing: right for backward(), wrong for torch::autograd::grad.
  bool accumulate_in_place = false;
  bool sync_bn = false;
  // Sums a tensor over all ranks, in place and in stream order. Empty in a single process.
  std::function<void(const Tensor&)> all_reduce;
  bool fp8 = false;  // With bf16 on Hopper: the layers that gain most multiply in 8 bits.
};

[[nodiscard]] const Execution& execution();

/// Makes `execution()` return its argument for as long as it lives.
class ExecutionScope {
 public:
  explicit ExecutionScope(Execution execution);
  ~ExecutionScope();
  ExecutionScope(const ExecutionScope&) = delete;
  ExecutionScope& operator=(const ExecutionScope&) = delete;

 private:
  Execution current_;
  const Execution* outer_;
};

/// `count` summed over all ranks, without a gradient. Every loss is this rank's sum divided by such
/// a count, so that the ranks' losses and gradients add up to those of the joined batch.
[[nodiscard]] Tensor global_count(const Tensor& count);

}  // namespace maskwright
