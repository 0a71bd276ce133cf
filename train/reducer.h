#pragma once

#include <cstdint>
#include <vector>

#include <maskwright/train/group.h>
#include <maskwright/train/optimizer.h>

namespace maskwright {

/// Sums an optimizer's gradients over all ranks while the backward pass is still going on.
class Reducer {
 public:
  static constexpr int64_t kBucketBytes = int64_t{25} << 20;

  Reducer(const Optimizer& optimizer, Group& group, int64_t bucket_bytes = kBucketBytes);

  /// `loss.backward()`, after which the gradients are those of all ranks together. Returns how many
  /// buckets were under way before the pass ended.
  size_t backward(const Tensor& loss);

 private:
  struct Bucket {
    Tensor gradients;  // A stretch of the optimizer's.
    std::vector<Tensor> parameters;
  };

  Group& group_;
  std::vector<Bucket> buckets_;  // The last layers first, as the backward pass finishes them.
};

}  // namespace maskwright
