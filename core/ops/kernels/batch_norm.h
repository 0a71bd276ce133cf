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

/// The number of rows summed, which is on the device if some are not valid or on other ranks.
struct RowCount {
  const float* on_device;
  float known;

  [[nodiscard]] MASKWRIGHT_INLINE float get() const {
    return fmaxf(on_device != nullptr ? *on_device : known, 1);
  }
};

/// The rows of the table [4, channels] that the forward pass leaves for the backward pass.
enum NormRow { kMean, kInverseDeviation, kScale, kShift, kNormRows };

struct FinishMoments {
  int64_t count;  // Channels.
  const float* totals;
  bool pivoted;  // If not, they are sums around 0.
  RowCount counted;
  const float* weight;
  const float* bias;
  float epsilon, momentum;
  float* running_mean;  // Also the pivot.
  float* running_variance;
  float* table;

  MASKWRIGHT_INLINE void item(int c) const {
    const float n = counted.get();
    const float offset = totals[c] / n;
    const float mean = pivoted ? running_mean[c] + offset : offset;
    const float variance = relu(totals[count + c] / n - offset * offset);
    const float inverse = 1 / sqrtf(variance + epsilon);
    table[kMean * count + c] = mean;
    table[kInverseDeviation * count + c] = inverse;
    table[kScale * count + c] = weight[c] * inverse;
    table[kShift * count + c] = bias[c] - mean * weight[c] * inverse;
    if (n < 2) return;
    running_mean[c] += momentum * (pivoted ? offset : mean - running_mean[c]);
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
  void* output;   // Zero in rows that do not count, which could otherwise overflow.
  uint8_t* bits;  // Its `SignBits`; may be null.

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
    if (!in.counts(i)) values = {};
    store<T>(output, offset, values);
    if (bits == nullptr) return;
    unsigned above = 0;
    each_lane([&](int lane) { above |= values[lane] > 0 ? 1U << lane : 0; });
    bits[SignBits::byte_at(offset)] = static_cast<uint8_t>(above);
  }
};

/// What both backward kernels read.
struct NormGradient {
  NormInput in;
  const float* table;
  const void* gradient;
  bool rectify;
  const void* output;  // Only after a residual; otherwise x tells where ReLU cut.

  struct Factors {
    Lanes mean, inverse, scale, shift;
  };

  [[nodiscard]] MASKWRIGHT_INLINE Factors factors(int channel, int channels) const {
    const auto row = [&](NormRow which) { return load<float>(table, which * channels + channel); };
    return {row(kMean), row(kInverseDeviation), row(kScale), row(kShift)};
  }

  /// The gradient before ReLU, and the normalized x.
  template <typename T>
  MASKWRIGHT_INLINE void read(int64_t offset, const Factors& f, Lanes& g, Lanes& x) const {
    g = load<T>(gradient, offset);
    x = load<T>(in.x, offset);
    if (rectify) {
      Lanes y;
      if (output != nullptr) {
        y = load<T>(output, offset);
      } else {
        each_lane([&](int lane) { y[lane] = x[lane] * f.scale[lane] + f.shift[lane]; });
      }
      each_lane([&](int lane) { g[lane] = y[lane] > 0 ? g[lane] : 0.0F; });
    }
    each_lane([&](int lane) { x[lane] = (x[lane] - f.mean[lane]) * f.inverse[lane]; });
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

  [[nodiscard]] MASKWRIGHT_INLINE NormGradient::Factors factors(int channel) const {
    return from.factors(channel, channels);
  }

  template <typename T>
  MASKWRIGHT_INLINE void visit(int row, int channel, Lanes* sums,
                               const NormGradient::Factors& f) const {
    const int64_t offset = int64_t{row} * channels + channel;
    Lanes g{};
    Lanes x{};
    if (from.in.counts(row)) from.read<T>(offset, f, g, x);
    if (residual_gradient != nullptr) store<T>(residual_gradient, offset, g);
    each_lane([&](int lane) {
      sums[0][lane] += g[lane];
      sums[1][lane] += g[lane] * x[lane];
    });
  }
};

/// A column kernel for the sake of its factors alone, which a thread then reads once.
struct ApplyNormGradient {
  static constexpr int kSums = 1;
  static constexpr float* totals = nullptr;
  int64_t rows;
  int channels;
  Element element;
  NormGradient from;
  const float* sums;  // The totals of SumNormGradient,
  bool raw;           // or the same for x itself, not normalized.
  RowCount counted;
  void* input_gradient;
  float *shift_gradient, *scale_gradient;  // If not null, they gain `sums`.

  struct Factors {
    NormGradient::Factors norm;
    Lanes plain, weighted;
    float share = 0;
  };

  [[nodiscard]] MASKWRIGHT_INLINE Factors factors(int channel) const {
    Factors f{from.factors(channel, channels), load<float>(sums, channel),
              load<float>(sums, channels + channel)};
    if (raw) {
      each_lane([&](int lane) {
        f.weighted[lane] =
            (f.weighted[lane] - f.norm.mean[lane] * f.plain[lane]) * f.norm.inverse[lane];
      });
    }
    f.share = 1 / counted.get();
    return f;
  }

  template <typename T>
  MASKWRIGHT_INLINE void visit(int row, int channel, Lanes* /*sums*/, const Factors& f) const {
    // The cache still holds the rows that were summed last.
    row = static_cast<int>(rows) - 1 - row;
    const int64_t offset = int64_t{row} * channels + channel;
    Lanes g{};
    if (from.in.counts(row)) {
      Lanes x;
      from.read<T>(offset, f.norm, g, x);
      each_lane([&](int lane) {
        g[lane] =
            f.norm.scale[lane] * (g[lane] - f.share * (f.plain[lane] + x[lane] * f.weighted[lane]));
      });
    }
    store<T>(input_gradient, offset, g);
    if (row > 0 || shift_gradient == nullptr) return;
    each_lane([&](int lane) {
      shift_gradient[channel + lane] += f.plain[lane];
      scale_gradient[channel + lane] += f.weighted[lane];
    });
  }
};

}  // namespace maskwright::kernels
