#pragma once

#include <maskwright/core/ops/kernels/convolution.h>

namespace maskwright::kernels {

/// Whether this GPU, and the code that was built for it, have Ampere's matrix instructions.
[[nodiscard]] bool has_ampere_code();

/// A 7 x 7 convolution of stride 2 over three channels of 16 bits. It has no twin.
struct Stem {
  static constexpr int kOutputStep = 32;  // `outputs` is a multiple of this.

  Element element;
  int images, height, width, outputs;  // The sides are multiples of 4.
  const void* input;
  const float* weight;  // [outputs, 7, 7, 3]
  const float* bias;    // May be null.
  StoredNorm norm;
  bool rectify;
  bool pools;  // After ReLU, takes the largest of 3 x 3 pixels, again at stride 2.
  void* output;
};

}  // namespace maskwright::kernels
