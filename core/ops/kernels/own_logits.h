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
  int64_t count;  // Logits.
  Element element;
  int side, channels;
  const void* features;
  const int64_t* labels;
  const float* weight;  // [classes, channels]
  const float* bias;
  float* logits;

  template <typename T>
  MASKWRIGHT_INLINE void item(int i) const {
    int roi = i;
    const int row = peel(roi, 4 * side * side);
    const int64_t label = labels[roi];
    Lanes sums{};
    const auto add = [&](int channel) {
      const Lanes x = load<T>(features, int64_t{i} * channels + channel);
      const Lanes w = load<float>(weight, label * channels + channel);
      each_lane([&](int lane) { sums[lane] += x[lane] * w[lane]; });
    };
    int channel = 0;
    for (; channel + 8 * kLanes <= channels; channel += 8 * kLanes)  // A whole line of the cache.
      each_lane<8>([&](int k) { add(channel + k * kLanes); });
    for (; channel < channels; channel += kLanes) add(channel);
    float sum = bias[label];
    each_lane([&](int lane) { sum += sums[lane]; });
    logits[i - row + place_of_quarter(row, side)] = sum;
  }
};

/// Its columns are the channels of all ROIs, and its totals the gradients of their own weights.
struct OwnLogitsBackward {
  static constexpr int kSums = 1;
  int64_t rows;  // Of one ROI.
  int channels;
  Element element;
  int side, width;  // The latter is the channels of one ROI.
  const void* features;
  const int64_t* labels;
  const float* weight;
  const float* gradient;
  bool rectified;  // Then the features' gradient also passes their ReLU.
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
      x[lane] = rectified && !(x[lane] > 0) ? 0.0F : g * f.weight[lane];
    });
    store<T>(features_gradient, offset, x);
  }
};

}  // namespace maskwright::kernels
