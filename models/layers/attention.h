#pragma once

#include <maskwright/models/layers/conv.h>

namespace maskwright {

/// Self-attention among all pixels of a map, through LibTorch's fused kernel. Its layers are the
/// 1 x 1 convolutions `qkv` and `proj`. Pruning removes whole heads.
class Attention : public torch::nn::Module {
 public:
  Attention(int64_t channels, int64_t heads);

  /// x: [N, C, H, W]. Returns proj(attention(x)) + residual.
  Tensor forward(const Tensor& x, const Tensor& residual = {});

  /// attention(x), before `proj`.
  Tensor attend(const Tensor& x);

  std::shared_ptr<Conv> qkv;  // All queries, then all keys, then all values, head by head.
  std::shared_ptr<Conv> proj;

 private:
  int64_t head_width_;
};

}  // namespace maskwright
