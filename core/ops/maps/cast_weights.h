#pragma once

#include <map>

#include <maskwright/core/ops/kernels/convolution.h>
#include <maskwright/core/ops/launch.h>
#include <maskwright/core/ops/maps/convolution.h>

namespace maskwright::ops {

/// In the type of the activations, channels-last, with BatchNorm folded in.
struct CastWeights {
  Tensor weight;
  Tensor bias;      // Undefined without a bias, BatchNorm or ReLU: cuDNN's fused call needs one.
  Tensor mirrored;  // Those that convolve the gradient, where they were asked for.
};

/// In the type of `like`, from this thread's cache if it has them.
[[nodiscard]] CastWeights cast_weights(const ConvLayer& layer, const Tensor& like, bool mirrored);

/// `make()`, which depends on parameters alone. If those no longer change, this thread's cache
/// keeps it under `key`, one of them.
[[nodiscard]] ConvWeights derived_weights(const Tensor& key,
                                          const std::function<ConvWeights()>& make);

/// Keeps the cast weights of some parameters from pass to pass.
class WeightCache {
 public:
  explicit WeightCache(const std::vector<Tensor>& parameters);

  /// Casts them anew, in a few launches. Call it before every pass if they change.
  void refresh();

  /// While it lives, this thread's fused convolutions use the cache.
  class Scope {
   public:
    explicit Scope(WeightCache& cache);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    WeightCache* outer_;
  };

 private:
  friend CastWeights cast_weights(const ConvLayer&, const Tensor&, bool);
  friend ConvWeights derived_weights(const Tensor&, const std::function<ConvWeights()>&);

  struct Entry {
    ConvWeights source;
    int64_t version = 0;  // Of `source`, when it was cast.
    CastWeights cast;
    ConvWeights derived;
  };
  std::map<const c10::TensorImpl*, Entry> entries_;
  bool changing_ = false;
};

inline void check_residual(at::IntArrayRef got, at::IntArrayRef output) {
  TORCH_CHECK(got == output, "convolve: got a residual ", got, ", want ", output);
}

[[nodiscard]] kernels::StoredNorm stored(const NormTensors& norm);

/// Item kernels of one element, of which none reads what another writes.
template <typename Kernel>
void launch_all(at::Device device, const std::vector<Kernel>& all) {
  kernels::Several<Kernel> some;
  for (const Kernel& kernel : all) {
    if (device.is_cpu()) {
      launch(device, kernel);
      continue;
    }
    some.add(kernel);
    if (some.size == some.kMost || &kernel == &all.back())
      launch(device, std::exchange(some, kernels::Several<Kernel>()));
  }
}

}  // namespace maskwright::ops
