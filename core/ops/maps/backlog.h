#pragma once

#include <maskwright/core/ops/graph/streams.h>
#include <maskwright/core/ops/maps/cast_weights.h>

namespace maskwright::ops {

/// Adds the gradient of cast weights to `sum`, that of the fp32 ones.
[[nodiscard]] kernels::UnfoldGradient unfolding(const Tensor& gradient, const NormTensors& norm,
                                                const Tensor& sum);

/// The weight gradients of one backward pass. Nothing in the pass reads them, so they trail a few
/// layers behind it, and are added to the parameters' grad() when it ends.
class Backlog {
 public:
  /// That of the pass that this thread is running.
  [[nodiscard]] static Backlog& current(at::Device device);

  explicit Backlog(at::Device device) : queue_(device), device_(device) {}

  /// make: gives the gradient of the cast weights, from `read`.
  void add(const std::function<Tensor()>& make, std::vector<Tensor> read, const NormTensors& norm,
           const Tensor& sum);

  /// After this, what they read may be overwritten.
  void catch_up() { queue_.wait(); }

 private:
  void finish();

  struct Entry {
    Tensor gradient, sum;
    NormTensors norm;
  };
  SideQueue queue_;
  at::Device device_;
  std::vector<Entry> entries_;
};

}  // namespace maskwright::ops
