#pragma once

#include <cmath>

#include <maskwright/core/ops/kernels/kernel.h>

// Each writes a table [terms + 1, rows] of the rows' losses, whose last line is 1 where a row
// counts, and the gradients of its lines' sums. Rows that do not count may hold what is not finite.
namespace maskwright::kernels {

struct Slope {
  float value, gradient;
};

MASKWRIGHT_INLINE Slope cross_entropy(float logit, float target) {
  const float small = expf(-fabsf(logit));
  return {(logit > 0 ? logit : 0) - logit * target + log1pf(small),
          (logit > 0 ? 1 : small) / (1 + small) - target};
}

struct SmoothL1 {
  float beta, weight;
  const float* targets;  // [rows, 4]

  /// Adds to `loss`, and returns the gradient.
  MASKWRIGHT_INLINE float add(float delta, int64_t place, float& loss) const {
    const float error = delta - targets[place];
    const bool near = fabsf(error) < beta;
    loss += weight * (near ? error * error / (2 * beta) : fabsf(error) - beta / 2);
    return weight * (near ? error / beta : error == 0 ? 0 : copysignf(1, error));
  }
};

struct AnchorLosses {
  int64_t count;  // Rows.
  const int64_t* labels;
  const float *logits, *deltas;
  SmoothL1 distance;
  float *table, *logit_gradients, *delta_gradients;

  MASKWRIGHT_INLINE void item(int i) const {
    const int64_t label = labels[i];
    const Slope entropy = label >= 0 ? cross_entropy(logits[i], label > 0 ? 1 : 0) : Slope{};
    float moved = 0;
    for (int64_t at = int64_t{4} * i; at < int64_t{4} * i + 4; ++at)
      delta_gradients[at] = label > 0 ? distance.add(deltas[at], at, moved) : 0;
    logit_gradients[i] = entropy.gradient;
    table[i] = entropy.value;
    table[count + i] = moved;
    table[2 * count + i] = label >= 0 ? 1 : 0;
  }
};

struct BoxLosses {
  int64_t count;  // Rows * classes
  Element element;
  int classes;
  const int64_t* labels;
  const float* likelihoods;  // The logarithm of the softmax.
  const void* deltas;        // [rows, classes, 4]
  SmoothL1 distance;
  float *table, *logit_gradients, *delta_gradients;

  template <typename T>
  MASKWRIGHT_INLINE void item(int i) const {
    int row = i;
    const int own = peel(row, classes);
    const int64_t label = labels[row];
    logit_gradients[i] = label >= 0 ? expf(likelihoods[i]) - (own == label ? 1 : 0) : 0;
    Pack<float, 4> gradients{};
    float moved = 0;
    if (own == label && label > 0) {
      const auto values = load<T, 4>(deltas, int64_t{4} * i);
      each_lane<4>(
          [&](int k) { gradients[k] = distance.add(values[k], int64_t{4} * row + k, moved); });
    }
    store<float>(delta_gradients, int64_t{4} * i, gradients);
    if (own != (label > 0 ? label : 0)) return;
    const int64_t rows = count / classes;
    table[row] = label >= 0 ? -likelihoods[i] : 0;
    table[rows + row] = moved;
    table[2 * rows + row] = label >= 0 ? 1 : 0;
  }
};

/// Its rows are single logits, and count with their ROI.
struct BinaryLosses {
  int64_t count;
  int per_roi;
  const bool* valid;
  const float *logits, *targets;
  float *table, *gradients;

  MASKWRIGHT_INLINE void item(int i) const {
    const bool counts = valid[i / per_roi];
    const Slope entropy = counts ? cross_entropy(logits[i], targets[i]) : Slope{};
    const float share = 1 / static_cast<float>(per_roi);
    gradients[i] = share * entropy.gradient;
    table[i] = share * entropy.value;
    table[count + i] = counts && i % per_roi == 0 ? 1 : 0;
  }
};

}  // namespace maskwright::kernels
