#pragma once

#include <maskwright/core/ops/kernels/kernel.h>

// Kernels for Hopper's tensor cores. They have no twin: other cards, and the tests, take cuDNN's.
namespace maskwright::kernels {

enum class Operand { kBFloat16, kFloat8, kWideFloat8 };  // The last two are E4M3 and E5M2.

/// output = relu(factor * convolution(input) + bias + residual) where gate > 0, and 0 elsewhere.
/// Each part is optional. Stride 1, padded to keep the size; maps are channels-last.
struct TiledConvolution {
  static constexpr int kOutputStep = 128;    // `outputs` is a multiple of this,
  static constexpr int kMostOutputs = 4096;  // With a bias, which shared memory holds.
  static constexpr int kInputBytes = 128;    // and the bytes of a pixel's `inputs` of this.

  int images, height, width, inputs, outputs;
  int side;         // Of the kernel: 1 or 3.
  Operand operand;  // Of `input`. Beside 8 bits the weights are E4M3.
  const void* input;
  const void* weight;    // [outputs, side, side, inputs]
  const float* factors;  // With 8 bits: two numbers, whose product is `factor`.
  const void* bias;      // These and `output` are bf16.
  const void* residual;  // It may be `output`.
  const void* gate;
  bool rectify;
  void* output;
};

/// Scales a map and a weight by powers of two, and rounds them from bf16 to 8 bits. A scale suits
/// the largest of an even sample of the values, with room for larger ones, so no state is kept.
struct ToFloat8 {
  static constexpr int kScratch = 256;
  struct Part {
    int64_t count;  // A multiple of 16.
    Operand operand;
    const void* values;
    void* rounded;
  } parts[2];
  float* scratch;  // [2, kScratch]
  float* factors;  // [2]: what undoes each scale.
};

}  // namespace maskwright::kernels
