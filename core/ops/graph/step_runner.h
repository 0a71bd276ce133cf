#pragma once

#include <functional>
#include <future>
#include <memory>

#include <maskwright/core/ops/tensors.h>

namespace maskwright {

/// Runs a function of fixed-shape tensors on batch after batch without waiting for the device.
/// On a GPU, inputs go up on a stream of their own while the batch before still runs; with
/// `capture`, the work for each set of shapes runs plainly once and from then on as one CUDA graph.
/// Each call does the work exactly once. If CUDA refuses the graph, it warns and goes on without.
class StepRunner {
 public:
  using Work = std::function<Tensors(const Tensors& inputs)>;

  /// Work runs on the calling thread's current stream, after what is already queued there.
  /// `variant` in `run` tells apart calls for which `work` queues different kernels.
  StepRunner(at::Device device, bool capture, Work work);
  ~StepRunner();
  StepRunner(const StepRunner&) = delete;
  StepRunner& operator=(const StepRunner&) = delete;

  /// Returns the work's outputs on the host; any thread may wait for them, or none. The call itself
  /// waits only when two earlier ones are still running. Inputs should be from `host_allocator`.
  std::future<Arrays> run(const Arrays& inputs, int variant = 0);

  /// Gives the graphs' memory back; later calls capture them again. Call it before another runner
  /// works on this stream: newer LibTorch frees a stream's cuBLAS workspace along with any graph.
  void drop_graphs();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace maskwright
