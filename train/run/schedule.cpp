#include <algorithm>
#include <cmath>
#include <numbers>

#include <maskwright/train/run/schedule.h>

namespace maskwright {
namespace {

double step_level(const TrainSpec& spec, int64_t step) {
  const std::vector<int64_t> drops = spec.decay_steps.empty()
                                         ? std::vector{*spec.steps * 2 / 3, *spec.steps * 8 / 9}
                                         : spec.decay_steps;
  double level = 1;
  for (size_t i = 0; i < drops.size() && step >= drops[i]; ++i) {
    level = i < spec.decay_levels.size() ? spec.decay_levels[i] : level / 10;
  }
  return level;
}

double level(const TrainSpec& spec, int64_t step) {
  const int64_t period = spec.decay_period > 0 ? spec.decay_period : *spec.steps;
  const double periods = static_cast<double>(step) / static_cast<double>(period);
  switch (spec.schedule) {
    case ScheduleKind::kCosine:
      return std::lerp(spec.final_level, 1.0,
                       (1 + std::cos(std::numbers::pi * std::min(periods, 1.0))) / 2);
    case ScheduleKind::kStep:
      return step_level(spec, step);
    case ScheduleKind::kExponential:
      return std::pow(spec.decay_rate, std::floor(periods));
    case ScheduleKind::kConstant:
      break;
  }
  return 1;
}

}  // namespace

double learning_rate_at(const TrainSpec& spec, int64_t step) {
  const double rate = *spec.learning_rate * level(spec, step);
  const int64_t warmup = spec.warmup_steps.value_or(0);
  if (step >= warmup) return rate;
  // A warm-up from 0 starts one step in, so that no step is wasted.
  const int64_t done = spec.warmup_learning_rate > 0 ? step : step + 1;
  return std::lerp(spec.warmup_learning_rate, rate,
                   static_cast<double>(done) / static_cast<double>(warmup));
}

}  // namespace maskwright
