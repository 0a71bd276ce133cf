#pragma once

#include <maskwright/models/layers/layer.h>

namespace maskwright {

struct LinearOptions {
  int64_t in = 0;
  int64_t out = 0;
  int side = 0;  // Above 0, the input is [R, in, side, side] and the weight [out, in, side, side].
  Activation activation = Activation::kNone;
};

class Linear : public Layer {
 public:
  explicit Linear(const LinearOptions& options);

  /// Returns [R, out].
  Tensor forward(const Tensor& x);

 private:
  Activation activation_;
};

}  // namespace maskwright
