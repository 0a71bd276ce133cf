#pragma once

#include <functional>
#include <memory>
#include <vector>

#include <maskwright/core/ops/execution.h>

namespace maskwright::ops {

/// On a GPU, work that runs beside the current stream, which waits for it only when told to.
class SideQueue {
 public:
  explicit SideQueue(at::Device device);
  ~SideQueue();
  SideQueue(const SideQueue&) = delete;
  SideQueue& operator=(const SideQueue&) = delete;

  /// `work` starts after all that is queued so far, and must not record gradients.
  /// held: what it reads, which is kept until it has been waited for.
  void add(const std::function<void()>& work, std::vector<Tensor> held);

  /// For all but the newest `left`.
  void wait(size_t left = 0);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// On a GPU, lets the kernels of `aside` run beside those of `main`; what follows waits for both.
/// `aside` must not record gradients, and neither may call this again.
void side_by_side(at::Device device, const std::function<void()>& aside,
                  const std::function<void()>& main);

/// Calls `work` for each index below `count`. In a graph that records no gradients their kernels
/// run at once, so none may read what another writes there; the largest should come first. Outside
/// a graph they run in turn, so the first can fill a cache for the others. None may call this
/// again.
void at_once(at::Device device, int count, const std::function<void(int)>& work);

/// Whether this thread is in such work, on a GPU.
[[nodiscard]] bool is_one_of_many();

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
