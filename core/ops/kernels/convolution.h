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
    const float shift = norm.weight != nullptr ? norm.bias[i] - norm.mean[i] * norm.scale(i)
                                               : (bias != nullptr ? bias[i] : 0.0F);
    static_cast<T*>(folded_bias)[i] = static_cast<T>(shift);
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
  int64_t count;  // Weights / kLanes
  Element element;
  int outputs, taps, inputs;
  const void* weight;
  void* mirrored;

  template <typename T>
  MASKWRIGHT_INLINE void item(int i) const {
    const int input = peel(i, inputs);
    const int tap = peel(i, taps);
    Lanes values;
    each_lane([&](int lane) {
      values[lane] =
          load<T, 1>(weight, (int64_t{i * kLanes + lane} * taps + tap) * inputs + input)[0];
    });
    store<T>(mirrored, (int64_t{input} * taps + taps - 1 - tap) * outputs + int64_t{i} * kLanes,
             values);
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

}  // namespace maskwright::kernels
