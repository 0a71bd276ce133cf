#pragma once

#include <map>

#include <maskwright/core/ops/maps/convolution.h>

namespace maskwright::ops {

/// `convolve`'s fast path. Both of the weight's first sizes are multiples of 8, and a transposed
/// convolution has no BatchNorm.
[[nodiscard]] Tensor fused_convolve(const Tensor& input, const ConvWeights& weights,
                                    const ConvGeometry& geometry, const Tensor& residual,
                                    bool rectify, Tensor* shared = nullptr);

/// Keeps folded weights from call to call, for a model whose weights no longer change.
class FoldCache {
 public:
  explicit FoldCache(const std::vector<Tensor>& parameters);

  /// While it lives, this thread's fused convolutions use the cache.
  class Scope {
   public:
    explicit Scope(FoldCache& cache);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    FoldCache* outer_;
  };

  /// Where the folded form of `weight` is kept; null unless it is one of the parameters.
  [[nodiscard]] ConvWeights* find(const Tensor& weight);

 private:
  std::map<const c10::TensorImpl*, ConvWeights> folded_;
};

}  // namespace maskwright::ops
