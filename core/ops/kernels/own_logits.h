#pragma once

#include <maskwright/core/ops/kernels/kernel.h>

// A 1 x 1 layer of one output, with weights of its own for each ROI. Its input is [ROIs, side,
// side, 2, 2, channels]: the four pixels that each pixel becomes. Its output is [ROIs, 2 side, 2
// side].
namespace maskwright::kernels {

/// Where an ROI's `row` of the input goes in its output.
MASKWRIGHT_INLINE int place_of_quarter(int row, int side) {
  const int right = peel(row, 2);
  const int down = peel(row, 2);
  const int x = peel(row, side);
  return (2 * row + down) * 2 * side + 2 * x + right;
}

struct OwnLogits {
  static constexpr int kGpuParts = 8;
  int64_t count;  // Logits * parts
  Element element;
  int parts;  // The items of a logit: kGpuParts on a GPU, whose threads then read side by side,
              // or 1.
  int side, channels;
  const void* features;
  const int64_t* labels;
  const float* weight;  // [classes, channels]
  const float* bias;
  float* logits;

  /// The share of input row `i` from the channels that `part` takes.
  template <typename T>
  [[nodiscard]] MASKWRIGHT_INLINE float share(int i, int part) const {
    const int64_t label = labels[i / (4 * side * side)];
    Lanes sums{};
    const auto add = [&](int channel) {
      const Lanes x = load<T>(features, int64_t{i} * channels + channel);
      const Lanes w = load<float>(weight, label * channels + channel);
      each_lane([&](int lane) { sums[lane] += x[lane] * w[lane]; });
    };
    const int step = parts * kLanes;
    int channel = part * kLanes;
    for (; channel + 3 * step < channels; channel += 4 * step)  // Four reads at once.
      each_lane<4>([&](int k) { add(channel + k * step); });
    for (; channel < channels; channel += step) add(channel);
    float sum = part == 0 ? bias[label] : 0;
    each_lane([&](int lane) { sum += sums[lane]; });
    return sum;
  }

  template <typename T>
  MASKWRIGHT_INLINE void item(int i) const {
    float sum = share<T>(i / parts, i % parts);
#ifdef __CUDA_ARCH__
    const unsigned own = ((1U << kGpuParts) - 1) << threadIdx.x % 32 / kGpuParts * kGpuParts;
    for (int gap = kGpuParts / 2; gap > 0; gap /= 2)
      sum += __shfl_down_sync(own, sum, gap, kGpuParts);
#endif
    if (peel(i, parts) != 0) return;
    const int row = i % (4 * side * side);
    logits[i - row + place_of_quarter(row, side)] = sum;
  }
};

/// Its columns are the channels of all ROIs, and its totals the gradients of their own weights and
/// of the features' bias. The features come from a ReLU, which their gradient passes.
struct OwnLogitsBackward {
  static constexpr int kSums = 2;
  int64_t rows;  // Of one ROI.
  int channels;
  Element element;
  int side, width;  // The latter is the channels of one ROI.
  const void* features;
  const int64_t* labels;
  const float* weight;
  const float* gradient;
  void* features_gradient;
  float* totals;

  struct Factors {
    Lanes weight;
    int64_t first_row;
    int channel;
  };

  [[nodiscard]] MASKWRIGHT_INLINE Factors factors(int column) const {
    const int channel = peel(column, width);
    return {load<float>(weight, labels[column] * width + channel), column * rows, channel};
  }

  template <typename T>
  MASKWRIGHT_INLINE void visit(int row, int /*column*/, Lanes* sums, const Factors& f) const {
    const int64_t offset = (f.first_row + row) * width + f.channel;
    const float g = gradient[f.first_row + place_of_quarter(row, side)];
    Lanes x = load<T>(features, offset);
    each_lane([&](int lane) {
      sums[0][lane] += g * x[lane];
      x[lane] = x[lane] > 0 ? g * f.weight[lane] : 0.0F;
      sums[1][lane] += x[lane];
    });
    store<T>(features_gradient, offset, x);
  }
};

}  // namespace maskwright::kernels
