#pragma once

#include <functional>

#include <maskwright/core/ops/execution.h>

namespace maskwright::ops {

/// On a GPU, lets the kernels of `aside` run beside those of `main`; what follows waits for both.
/// `aside` must not record gradients, and neither may call this again.
void side_by_side(at::Device device, const std::function<void()>& aside,
                  const std::function<void()>& main);

/// Whether `run_one_of` can be used: on the CPU, and on a GPU in a build with CUDA 13 or later.
[[nodiscard]] bool can_choose(at::Device device);

/// On a GPU `can_choose` is false, but while one of these that allows it lives on this thread.
/// Outside a graph, or in one that CUDA refuses, choices would only cost time.
class ChoiceScope {
 public:
  explicit ChoiceScope(bool allowed);
  ~ChoiceScope();
  ChoiceScope(const ChoiceScope&) = delete;
  ChoiceScope& operator=(const ChoiceScope&) = delete;

 private:
  bool outer_;
};

/// Runs the case that `choice` names, an int32 scalar below `count`, without reading it back from a
/// GPU: a CUDA graph holds all cases and chooses anew at each replay.
///
/// The last case must serve for any choice, since a GPU runs that one outside a graph. There the
/// others follow as rehearsals, which must change nothing, so that cuDNN and cuBLAS meet every
/// shape before a capture. A case hands results on only by writing to tensors made before this
/// call.
void run_one_of(const Tensor& choice, int count,
                const std::function<void(int index, bool rehearsal)>& run_case);

}  // namespace maskwright::ops
