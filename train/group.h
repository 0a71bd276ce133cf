#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <maskwright/train/run/ranks.h>

namespace maskwright {

/// The ranks of a run, on c10d: NCCL for tensors on GPUs, and Gloo for all that is on the host.
/// Every rank must make the same calls in the same order. Once a rank has died, the others' calls
/// throw; one that hangs is given up after the time-out. Without a launcher the calls do nothing.
class Group {
 public:
  /// Waits for all ranks. CUDA graphs that hold its collectives must be destroyed before it is.
  Group(const Ranks& ranks, at::Device device, int timeout_seconds);
  ~Group();
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;

  [[nodiscard]] const Ranks& ranks() const { return ranks_; }

  /// Starts to sum a dense tensor over all ranks, in place, after what the current stream holds.
  /// The function returned makes the current stream, or on the CPU the caller, wait for the sum.
  /// Both can be captured in a CUDA graph.
  [[nodiscard]] std::function<void()> start_sum(const at::Tensor& tensor);
  void sum(const at::Tensor& tensor) { start_sum(tensor)(); }

  /// Each entry's largest value over all ranks. It does not wait for the GPU.
  [[nodiscard]] std::vector<int64_t> largest(std::vector<int64_t> values);

  /// Every rank's bytes, in the order of the ranks.
  [[nodiscard]] std::vector<std::string> gather(const std::string& bytes);

  void barrier() { (void)largest({0}); }

 private:
  struct Backends;
  Ranks ranks_;
  std::unique_ptr<Backends> backends_;
};

}  // namespace maskwright
