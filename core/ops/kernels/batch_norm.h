#pragma once

#include <maskwright/core/ops/kernels/convolution.h>

// BatchNorm on batch statistics, with the residual and ReLU that follow it. Each direction sums in
// one pass and writes in another; between them the sums can be added up over ranks.
namespace maskwright::kernels {

/// A map [rows, channels], of which only the rows of valid images count.
struct NormInput {
  const void* x;
  const bool* valid;  // Null if all are.
  int rows_per_image;

  [[nodiscard]] MASKWRIGHT_INLINE bool counts(int row) const {
    return valid == nullptr || valid[row / rows_per_image];
  }
};

/// Sums x and its square around `pivot`, a guess at the mean that keeps the variance accurate.
struct SumMoments {
  static constexpr int kSums = 2;
  int64_t rows;
  int channels;
  Element element;
  NormInput in;
  const float* pivot;
  float* totals;

  template <typename T>
  MASKWRIGHT_INLINE void visit(int row, int channel, Lanes* sums) const {
    if (!in.counts(row)) return;
    const Lanes x = load<T>(in.x, int64_t{row} * channels + channel);
    const Lanes centre = load<float>(pivot, channel);
    each_lane([&](int lane) {
      const float distance = x[lane] - centre[lane];
      sums[0][lane] += distance;
      sums[1][lane] += distance * distance;
    });
  }
};

/// The rows of the table [4, channels] that the forward pass leaves for the backward pass.
enum NormRow { kMean, kInverseDeviation, kScale, kShift, kNormRows };

struct FinishMoments {
  int64_t count;  // Channels.
  const float* totals;
  const float* counted;  // The number of rows summed.
  const float* weight;
  const float* bias;
  float epsilon, momentum;
  float* running_mean;  // Also the pivot.
  float* running_variance;
  float* table;

  MASKWRIGHT_INLINE void item(int c) const {
    const float n = fmaxf(*counted, 1);
    const float offset = totals[c] / n;
    const float mean = running_mean[c] + offset;
    const float variance = relu(totals[count + c] / n - offset * offset);
    const float inverse = 1 / sqrtf(variance + epsilon);
    table[kMean * count + c] = mean;
    table[kInverseDeviation * count + c] = inverse;
    table[kScale * count + c] = weight[c] * inverse;
    table[kShift * count + c] = bias[c] - mean * weight[c] * inverse;
    if (n < 2) return;
    running_mean[c] += momentum * offset;
    running_variance[c] += momentum * (variance * n / (n - 1) - running_variance[c]);
  }
};

struct ApplyNorm {
  int64_t count;  // rows * channels / kLanes
  Element element;
  int channels;
  NormInput in;
  const float* table;
  const void* residual;
  bool rectify;
  void* output;  // Zero in rows that do not count, which could otherwise overflow.

  template <typename T>
  MASKWRIGHT_INLINE void item(int i) const {
    const int64_t offset = int64_t{i} * kLanes;
    const int channel = peel(i, channels / kLanes) * kLanes;
    Lanes values = load<T>(in.x, offset);
    const Lanes added = residual != nullptr ? load<T>(residual, offset) : Lanes{};
    const Lanes scale = load<float>(table, kScale * channels + channel);
    const Lanes shift = load<float>(table, kShift * channels + channel);
    each_lane([&](int lane) {
      const float sum = values[lane] * scale[lane] + shift[lane] + added[lane];
      values[lane] = rectify ? relu(sum) : sum;
    });
    store<T>(output, offset, in.counts(i) ? values : Lanes{});
  }
};

/// What both backward kernels read.
struct NormGradient {
  NormInput in;
  const float* table;
  const void* gradient;
  bool rectify;
  const void* output;  // Only after a residual; otherwise x tells where ReLU cut.

  /// The gradient before ReLU, and the normalized x.
  template <typename T>
  MASKWRIGHT_INLINE void read(int row, int channel, int channels, Lanes& g, Lanes& x) const {
    const int64_t offset = int64_t{row} * channels + channel;
    g = load<T>(gradient, offset);
    x = load<T>(in.x, offset);
    if (rectify) {
      Lanes y;
      if (output != nullptr) {
        y = load<T>(output, offset);
      } else {
        const Lanes scale = load<float>(table, kScale * channels + channel);
        const Lanes shift = load<float>(table, kShift * channels + channel);
        each_lane([&](int lane) { y[lane] = x[lane] * scale[lane] + shift[lane]; });
      }
      each_lane([&](int lane) { g[lane] = y[lane] > 0 ? g[lane] : 0.0F; });
    }
    const Lanes mean = load<float>(table, kMean * channels + channel);
    const Lanes inverse = load<float>(table, kInverseDeviation * channels + channel);
    each_lane([&](int lane) { x[lane] = (x[lane] - mean[lane]) * inverse[lane]; });
  }
};

/// The totals are the gradients of the shift and of the scale.
struct SumNormGradient {
  static constexpr int kSums = 2;
  int64_t rows;
  int channels;
  Element element;
  NormGradient from;
  void* residual_gradient;  // May be null.
  float* totals;

  template <typename T>
  MASKWRIGHT_INLINE void visit(int row, int channel, Lanes* sums) const {
    Lanes g{};
    Lanes x{};
    if (from.in.counts(row)) from.read<T>(row, channel, channels, g, x);
    if (residual_gradient != nullptr)
      store<T>(residual_gradient, int64_t{row} * channels + channel, g);
    each_lane([&](int lane) {
      sums[0][lane] += g[lane];
      sums[1][lane] += g[lane] * x[lane];
    });
  }
};

struct ApplyNormGradient {
  int64_t count;  // rows * channels / kLanes
  Element element;
  int channels;
  NormGradient from;
  const float* totals;
  const float* counted;
  void* input_gradient;

  template <typename T>
  MASKWRIGHT_INLINE void item(int i) const {
    const int64_t offset = int64_t{i} * kLanes;
    const int channel = peel(i, channels / kLanes) * kLanes;
    Lanes g{};
    if (from.in.counts(i)) {
      Lanes x;
      from.read<T>(i, channel, channels, g, x);
      const float share = 1 / fmaxf(*counted, 1);
      const Lanes scale = load<float>(from.table, kScale * channels + channel);
      const Lanes plain = load<float>(totals, channel);
      const Lanes weighted = load<float>(totals, channels + channel);
      each_lane([&](int lane) {
        g[lane] = scale[lane] * (g[lane] - share * (plain[lane] + x[lane] * weighted[lane]));
      });
    }
    store<T>(input_gradient, offset, g);
  }
};

}  // namespace maskwright::kernels
