#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include <maskwright/eval/report/charts.h>
#include <maskwright/eval/report/errors.h>

/// What a user gets who keeps only the detections that score a threshold or more.
namespace maskwright::report {

struct OperatingPoint {
  double threshold = 0;
  int64_t kept = 0;
  int64_t correct = 0;
  int64_t objects = 0;

  // -1 where there is nothing to divide by.
  [[nodiscard]] double precision() const;
  [[nodiscard]] double recall() const;
  [[nodiscard]] double f1() const;
};

/// Thresholds are multiples of this, so that one copied from the page keeps the same detections.
inline constexpr int kThresholdSteps = 1000;

struct Thresholds {
  std::vector<OperatingPoint> sweep;  // All classes together, at 0, 0.001, ..., 1.
  // The best F1; of equally good thresholds, the middle one. `correct` is 0 if none is of use.
  OperatingPoint best;
  std::vector<OperatingPoint> best_by_class;
};

[[nodiscard]] Thresholds choose_thresholds(const Matching& matching, const Dataset& dataset);

struct ImageMistakes {
  int32_t image = 0;
  int64_t missed = 0;  // Objects without a correct detection.
  int64_t wrong = 0;   // Detections that are not correct.
};

struct Mistakes {
  PairCounts confusion;                           // Class K, one past the last, stands for nothing.
  std::array<int64_t, kErrorKinds> detections{};  // By Outcome.
  std::vector<ImageMistakes> images;              // Those with any, the worst first.
};

[[nodiscard]] Mistakes mistakes_at(double threshold, const Matching& matching,
                                   const Dataset& dataset);

}  // namespace maskwright::report
