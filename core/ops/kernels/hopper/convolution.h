#pragma once

#include <maskwright/core/ops/kernels/convolution.h>
#include <maskwright/core/ops/kernels/own_logits.h>

// Kernels for Hopper's tensor cores. They have no twin: other cards, and the tests, take cuDNN's.
namespace maskwright::kernels {

enum class Operand { kBFloat16, kFloat8, kWideFloat8 };  // The last two are E4M3 and E5M2.

/// output = relu(factor * first + second + residual) where the gate is open, and 0 elsewhere.
/// All but `first` is optional. Maps are channels-last, and bf16 unless `operand` says otherwise.
struct TiledConvolution {
  static constexpr int kOutputStep = 64;     // `outputs` is a multiple of this,
  static constexpr int kMostOutputs = 4096;  // With a bias, which shared memory holds.
  static constexpr int kInputBytes = 128;    // and the bytes of a pixel's `inputs` of this.

  /// A convolution that is padded so that the size changes by the stride alone.
  struct Product {
    int height = 0, width = 0, inputs = 0;  // Of `input`.
    int side = 1;                           // Of the kernel: 1 or 3.
    int stride = 1;                         // 1 or 2.
    const void* input = nullptr;
    const void* weight = nullptr;  // [outputs, side, side, inputs]
    const void* bias = nullptr;
  };

  /// A 1 x 1 layer that takes the output while it is in registers.
  struct Follower {
    static constexpr int kInputs = 256;
    static constexpr int kMostOutputs = 128;
    int outputs = 0;  // A multiple of kLanes.
    const void* weight = nullptr;
    const void* bias = nullptr;
    bool rectify = false;
    void* output = nullptr;
  };

  int images = 0, height = 0, width = 0, outputs = 0;  // Of `output`.
  Operand operand = Operand::kBFloat16;  // Of `first.input`. Beside 8 bits the weights are E4M3.
  const float* factors = nullptr;        // With 8 bits: two numbers, whose product is `factor`.
  Product first, second;
  // `first` is the data gradient of a layer of stride 2, so the output has twice its size. With a
  // side of 1 only the even pixels are written.
  bool spreads = false;
  const void* residual = nullptr;   // It may be `output`.
  bool coarse_residual = false;     // It has half the size, and is upsampled.
  const void* gate = nullptr;       // Open where it is above 0,
  const void* gate_bits = nullptr;  // or where these `bits` of an earlier call are set.
  bool rectify = false;
  void* output = nullptr;    // May be null.
  void* bits = nullptr;      // Where the output is above 0, in the order of `SignBits`.
  float* moments = nullptr;  // [2, outputs]: gains the sums of `first` and of its square,
  // or those of `output` and of its product with this map. Not with `gate` or `spreads`.
  const void* weigher = nullptr;
  // The output in E4M3, for a layer without ReLU and of a multiple of 256 outputs. Its scale comes
  // from a first launch on an even sample of the pixels.
  void* rounded = nullptr;
  float* largest = nullptr;         // Of that sample; starts at 0.
  float* rounded_factor = nullptr;  // What undoes the scale.
  Follower follower;
  OwnLogits own{};         // Made of the output, if it has `logits`; only of 256 channels.
  bool backwards = false;  // Starts at the last pixels, which the cache may still hold.
  bool crowded = false;    // Other kernels run beside it, and fill its last wave.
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

  // For a gradient, the first part also goes to `columns`, and its sum over the pixels to `sums`.
  int channels = 0;
  void* columns = nullptr;  // May be null; then so is `sums`.
  float* sums = nullptr;    // May be null.
};

/// Adds the weight gradient of a 3 x 3 layer of stride 1 to that of its fp32 weights. In 8 bits the
/// tensor cores want the pixels innermost, so the output's gradient comes as `ToFloat8::columns`:
/// [outputs / kChannels, pixels / 16, kChannels, 16], with zeros up to a multiple of kPixels.
struct Float8WeightGradient {
  static constexpr int kChannels = 256;  // `inputs` and `outputs` are multiples of this.
  static constexpr int kPixels = 128;

  /// The channel at a place along the third axis, and the pixel at one along the last.
  static MASKWRIGHT_INLINE int channel_at(int place) { return place % 32 * kLanes + place / 32; }
  static MASKWRIGHT_INLINE int pixel_at(int place) {
    return place / 4 * 2 + place % 2 + place % 4 / 2 * 8;
  }

  int images, height, width, inputs, outputs;
  const void* input;    // E4M3.
  const void* columns;  // E5M2.
  const float *input_factor, *columns_factor;
  StoredNorm norm;
  float* gradient;  // [outputs, 3, 3, inputs]
};

}  // namespace maskwright::kernels
