#pragma once

#include <cmath>

#include <maskwright/core/ops/kernels/kernel.h>

// What goes on around a convolution. Maps are [rows, channels], with channels a multiple of kLanes.
namespace maskwright::kernels {

/// BatchNorm with stored statistics; all null where there is none.
struct StoredNorm {
  const float *weight = nullptr, *bias = nullptr, *mean = nullptr, *variance = nullptr;
  float epsilon = 0;

  [[nodiscard]] MASKWRIGHT_INLINE float scale(int channel) const {
    return weight == nullptr ? 1.0F : weight[channel] / sqrtf(variance[channel] + epsilon);
  }
  /// The bias that goes with `scale`. plain: the layer's own, which may be null.
  [[nodiscard]] MASKWRIGHT_INLINE float shift(int channel, const float* plain) const {
    if (weight != nullptr) return bias[channel] - mean[channel] * scale(channel);
    return plain != nullptr ? plain[channel] : 0.0F;
  }
};

/// A bit for each value of a map, set where it is above 0: all that ReLU's gradient needs. The
/// bytes of a block are ordered so that a thread of `TiledConvolution` has four in a row.
struct SignBits {
  static constexpr int kChannels = 64;  // The channels are a multiple of this.
  static constexpr int kBlock = 128;

  static int64_t bytes(int64_t values) {
    return (values + kBlock - 1) / kBlock * (kBlock / kLanes);
  }

  /// The byte for the values from `offset` on.
  static MASKWRIGHT_INLINE int64_t byte_at(int64_t offset) {
    const int64_t plain = offset / kLanes;
    return (plain & ~15) | (plain & 3) << 2 | (plain >> 2 & 3);
  }
};

/// Item kernels of one kind and element, in one launch.
template <typename Kernel>
struct Several {
  static constexpr int kMost = 32;  // A kernel's arguments have 4 KB.
  int64_t count = 0;
  Element element = Element::kFloat32;
  int size = 0;
  int first[kMost] = {};
  Kernel kernels[kMost] = {};

  void add(const Kernel& kernel) {
    element = kernel.element;
    first[size] = static_cast<int>(count);
    kernels[size++] = kernel;
    count += kernel.count;
  }

  template <typename T>
  MASKWRIGHT_INLINE void item(int i) const {
    int own = 0;
    MASKWRIGHT_UNROLL
    for (int step = kMost / 2; step > 0; step /= 2) {
      if (own + step < size && first[own + step] <= i) own += step;
    }
    kernels[own].template item<T>(i - first[own]);
  }
};

/// Casts the weights to the type of the activations, with BatchNorm folded in.
struct FoldWeights {
  int64_t count;  // Weights / kLanes
  Element element;
  int items_per_output;
  int outputs;
  const float* weight;
  const float* bias;  // May be null.
  StoredNorm norm;
  void* folded_weight;
  void* folded_bias;  // May be null.

  template <typename T>
  MASKWRIGHT_INLINE void item(int i) const {
    const float scale = norm.scale(i / items_per_output);
    Lanes values = load<float>(weight, int64_t{i} * kLanes);
    each_lane([&](int lane) { values[lane] *= scale; });
    store<T>(folded_weight, int64_t{i} * kLanes, values);
    if (folded_bias == nullptr || i >= outputs) return;
    static_cast<T*>(folded_bias)[i] = static_cast<T>(norm.shift(i, bias));
  }
};

/// Adds the gradient of the folded weights to that of the fp32 ones.
struct UnfoldGradient {
  int64_t count;
  Element element;
  int items_per_output;
  const void* folded_gradient;
  StoredNorm norm;
  float* gradient;

  template <typename T>
  MASKWRIGHT_INLINE void item(int i) const {
    const float scale = norm.scale(i / items_per_output);
    const Lanes folded = load<T>(folded_gradient, int64_t{i} * kLanes);
    Lanes sum = load<float>(gradient, int64_t{i} * kLanes);
    each_lane([&](int lane) { sum[lane] += scale * folded[lane]; });
    store<float>(gradient, int64_t{i} * kLanes, sum);
  }
};

/// The weights that convolve the gradient: [outputs, taps, inputs] to [inputs, reversed taps,
/// outputs].
struct MirrorWeights {
  int64_t count;  // Weights / kLanes / kLanes
  Element element;
  int outputs, taps, inputs;  // The outputs are a multiple of 4 * kLanes.
  const void* weight;
  void* mirrored;

  // Neighbouring items are neighbours on both sides, so that each moves whole sectors.
  template <typename T>
  MASKWRIGHT_INLINE void item(int i) const {
    const int near = peel(i, 4);
    const int input = peel(i, inputs / kLanes) * kLanes;
    const int tap = peel(i, taps);
    const int output = (4 * i + near) * kLanes;
    Lanes rows[kLanes];
    each_lane([&](int row) {
      rows[row] = load<T>(weight, (int64_t{output + row} * taps + tap) * inputs + input);
    });
    each_lane([&](int column) {
      Lanes values;
      each_lane([&](int row) { values[row] = rows[row][column]; });
      store<T>(mirrored, (int64_t{input + column} * taps + taps - 1 - tap) * outputs + output,
               values);
    });
  }
};

/// What quantization makes of a map or a weight.
struct RoundToInt8 {
  static constexpr float kSteps = 127;
  static constexpr float kLeastRange = 1e-12F;
  int64_t count;  // Values / kLanes
  Element element;
  int items_per_range;
  const void* values;
  const float* ranges;
  void* rounded;

  template <typename T>
  MASKWRIGHT_INLINE void item(int i) const {
    const float range = ranges[i / items_per_range];
    const float step = fmaxf(range, kLeastRange) / kSteps;
    Lanes all = load<T>(values, int64_t{i} * kLanes);
    each_lane([&](int lane) {
      const float steps = nearbyintf(all[lane] / step);
      const float held = steps > kSteps ? kSteps : steps < -kSteps - 1 ? -kSteps - 1 : steps;
      if (range > 0) all[lane] = held * step;
    });
    store<T>(rounded, int64_t{i} * kLanes, all);
  }
};

/// Unlike fmaxf it keeps NaN, which the optimizer must get to see.
MASKWRIGHT_INLINE float relu(float x) { return x < 0 ? 0.0F : x; }

/// map = relu(map + bias + residual), each part optional.
struct FinishConvolution {
  int64_t count;  // rows * channels / kLanes
  Element element;
  int channels;
  const void* bias;
  const void* residual;
  bool rectify;
  void* map;

  template <typename T>
  MASKWRIGHT_INLINE void item(int i) const {
    const int64_t offset = int64_t{i} * kLanes;
    Lanes values = load<T>(map, offset);
    const Lanes added = residual != nullptr ? load<T>(residual, offset) : Lanes{};
    const Lanes shift =
        bias != nullptr ? load<T>(bias, peel(i, channels / kLanes) * kLanes) : Lanes{};
    each_lane([&](int lane) {
      const float sum = values[lane] + shift[lane] + added[lane];
      values[lane] = rectify ? relu(sum) : sum;
    });
    store<T>(map, offset, values);
  }
};

/// Takes a gradient back through ReLU and sums it for the bias, in one pass.
struct RectifyGradient {
  static constexpr int kSums = 1;
  int64_t rows;
  int channels;
  Element element;
  const void* gradient;
  const void* output;  // Null without ReLU; then nothing is written but the totals.
  void* rectified;
  float* totals;

  template <typename T>
  MASKWRIGHT_INLINE void visit(int row, int channel, Lanes* sums) const {
    const int64_t offset = int64_t{row} * channels + channel;
    Lanes values = load<T>(gradient, offset);
    if (output != nullptr) {
      const Lanes y = load<T>(output, offset);
      each_lane([&](int lane) { values[lane] = y[lane] > 0 ? values[lane] : 0.0F; });
      store<T>(rectified, offset, values);
    }
    each_lane([&](int lane) { sums[0][lane] += values[lane]; });
  }
};

/// The gradient of a residual that was upsampled to twice its size, and the bias sums with it.
struct CoarsenGradient {
  static constexpr int kSums = 1;
  int64_t rows;  // These and `width` are of the residual.
  int channels;
  Element element;
  int width;
  const void* gradient;
  void* coarse;
  float* totals;

  template <typename T>
  MASKWRIGHT_INLINE void visit(int row, int channel, Lanes* sums) const {
    int line = row;
    const int x = peel(line, width);
    Lanes sum{};
    each_lane<4>([&](int i) {
      const int64_t pixel = int64_t{2 * line + i / 2} * 2 * width + (2 * x + i % 2);
      const Lanes part = load<T>(gradient, pixel * channels + channel);
      each_lane([&](int lane) { sum[lane] += part[lane]; });
    });
    store<T>(coarse, int64_t{row} * channels + channel, sum);
    each_lane([&](int lane) { sums[0][lane] += sum[lane]; });
  }
};

}  // namespace maskwright::kernels
