#pragma once

#include <maskwright/core/ops/kernels/kernel.h>

// A 3 x 3 layer of stride 1 on the CPU, by Winograd's F(4 x 4, 3 x 3): a quarter of the products,
// and an error of about 1e-5. Maps are channels-last fp32, and weights [outputs, 3, 3, inputs].
namespace maskwright::kernels {

struct WinogradShape {
  static constexpr int kChannelStep = 64;  // `inputs` and `outputs` are multiples of this.
  int images, height, width, inputs, outputs;
  bool wide;  // With AVX-512; otherwise it needs AVX2.

  [[nodiscard]] int tiles() const { return images * ((height + 3) / 4) * ((width + 3) / 4); }
};

/// output = relu(convolution + bias + residual), each part optional.
struct Winograd {
  WinogradShape shape;
  bool backward;  // Gives the input's gradient: the weights are then [inputs, 3, 3, outputs].
  const float *input, *weight, *bias, *residual;
  bool rectify;
  float* output;
};

struct WinogradWeightGradient {
  WinogradShape shape;
  int slices;  // Of the tiles, so that a narrow layer has work for all threads.
  const float *input, *gradient;
  float* parts;  // [slices, outputs, 3, 3, inputs]
};

template <>
void run_cpu(const Winograd& kernel);
template <>
void run_cpu(const WinogradWeightGradient& kernel);

}  // namespace maskwright::kernels
