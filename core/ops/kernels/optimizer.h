#pragma once

#include <cmath>

#include <maskwright/core/ops/kernels/kernel.h>

namespace maskwright::kernels {

/// All that changes from step to step.
struct StepScalars {
  float learning_rate;
  float loss_scale;
  float steps;       // That were not skipped.
  float good_steps;  // Since the loss scale last changed.
  // What PlanStep works out for this step.
  float norm;
  float skipped;
  float gradient_factor;
  float first_correction, second_correction;
  float average_rate;
};

struct SumSquares {
  static constexpr int kSums = 1;
  static constexpr int kChannels = 256;
  int64_t rows;
  int channels;
  const float* values;
  float* totals;

  template <typename T>
  MASKWRIGHT_INLINE void visit(int row, int channel, Lanes* sums) const {
    const Lanes x = load<float>(values, int64_t{row} * channels + channel);
    each_lane([&](int lane) { sums[0][lane] += x[lane] * x[lane]; });
  }
};

struct PlanStep {
  static constexpr float kStepsToGrowScale = 1000;
  int64_t count;  // 1
  const float* squares;
  const float* loss;
  float clip_norm, beta1, beta2, average_decay;
  bool scale_loss;
  StepScalars* scalars;

  MASKWRIGHT_INLINE void item(int /*i*/) const {
    StepScalars s = *scalars;
    float total = 0;
    for (int i = 0; i < SumSquares::kChannels; ++i) total += squares[i];
    s.norm = sqrtf(total) / s.loss_scale;
    const bool finite = s.norm < INFINITY && fabsf(*loss) < INFINITY;
    s.skipped = finite ? 0 : 1;
    s.gradient_factor = (clip_norm > 0 ? fminf(1, clip_norm / (s.norm + 1e-6F)) : 1) / s.loss_scale;
    if (finite) s.steps += 1;
    s.first_correction = 1 - powf(beta1, s.steps);
    s.second_correction = 1 - powf(beta2, s.steps);
    // A young average follows the weights closely, so that it forgets the random start.
    s.average_rate = 1 - fminf(average_decay, (1 + s.steps) / (10 + s.steps));
    if (scale_loss) {
      s.good_steps = finite ? s.good_steps + 1 : 0;
      if (!finite) s.loss_scale = fmaxf(s.loss_scale / 2, 1);
      if (s.good_steps >= kStepsToGrowScale) {
        s.loss_scale *= 2;
        s.good_steps = 0;
      }
    }
    *scalars = s;
  }
};

enum Role : uint8_t { kUnregularized, kRegularized, kBias };

struct UpdateWeights {
  int64_t count;  // Weights / kLanes
  const StepScalars* scalars;
  const uint8_t* roles;  // For each item.
  float beta1, beta2, epsilon, l1, bias_gradient_scale;
  float coupled_decay;    // Joins the gradient.
  float decoupled_decay;  // Shrinks the weight, as in AdamW.
  float* weights;
  float* gradients;
  float* first_moment;
  float* second_moment;  // Null for SGD.
  float* average;        // May be null.
  const float* rates;  // A factor on the rate for each SumSquares::kChannels weights; may be null.

  MASKWRIGHT_INLINE void item(int i) const {
    const StepScalars s = *scalars;
    const int64_t offset = int64_t{i} * kLanes;
    if (s.skipped != 0) return store<float>(gradients, offset, Lanes{});
    // All reads start before any is waited for.
    const uint8_t role = roles[i];
    const float share = rates != nullptr ? rates[offset / SumSquares::kChannels] : 1;
    Lanes g = load<float>(gradients, offset);
    Lanes w = load<float>(weights, offset);
    Lanes m = load<float>(first_moment, offset);
    Lanes v = load<float>(second_moment != nullptr ? second_moment : weights, offset);
    Lanes mean = load<float>(average != nullptr ? average : weights, offset);

    const float factor = s.gradient_factor * (role == kBias ? bias_gradient_scale : 1);
    const float regularized = role == kRegularized ? 1 : 0;
    const float rate = s.learning_rate * share;
    each_lane([&](int lane) {
      const float sign = w[lane] == 0 ? 0 : copysignf(1, w[lane]);
      g[lane] = g[lane] * factor + regularized * (coupled_decay * w[lane] + l1 * sign);
    });
    Lanes direction;
    if (second_moment == nullptr) {
      each_lane([&](int lane) { direction[lane] = m[lane] = beta1 * m[lane] + g[lane]; });
    } else {
      const float first_factor = 1 / s.first_correction;
      const float second_factor = 1 / s.second_correction;
      each_lane([&](int lane) {
        m[lane] += (1 - beta1) * (g[lane] - m[lane]);
        v[lane] += (1 - beta2) * (g[lane] * g[lane] - v[lane]);
        direction[lane] = first_factor * m[lane] / (sqrtf(second_factor * v[lane]) + epsilon);
      });
    }
    each_lane([&](int lane) {
      w[lane] -= rate * (direction[lane] + regularized * decoupled_decay * w[lane]);
      mean[lane] += s.average_rate * (w[lane] - mean[lane]);
    });
    store<float>(gradients, offset, Lanes{});
    store<float>(weights, offset, w);
    store<float>(first_moment, offset, m);
    if (second_moment != nullptr) store<float>(second_moment, offset, v);
    if (average != nullptr) store<float>(average, offset, mean);
  }
};

/// Keeps the statistics that a good step left, or puts them back after a bad one.
struct GuardStatistics {
  int64_t count;
  const StepScalars* scalars;
  float* statistics;
  float* good;
  float* average;  // May be null.

  MASKWRIGHT_INLINE void item(int i) const {
    if (scalars->skipped != 0 || !(fabsf(statistics[i]) < INFINITY)) {
      statistics[i] = good[i];
      return;
    }
    good[i] = statistics[i];
    if (average != nullptr) average[i] += scalars->average_rate * (statistics[i] - average[i]);
  }
};

}  // namespace maskwright::kernels
