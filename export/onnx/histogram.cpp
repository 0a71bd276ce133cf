#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include <maskwright/export/onnx/histogram.h>
#include <maskwright/export/onnx/network.h>

namespace maskwright::exporting {
namespace {

// Rounding errors cancel in the next layer's sums. Clipping errors all point one way, and hit the
// strongest responses, so they count for more.
constexpr double kClippingWeight = 8;
constexpr size_t kBinsTried = 8 * 32;  // Ranges down to 1/256 of the largest magnitude.

}  // namespace

void Histogram::add(std::span<const float> numbers) {
  for (const float x : numbers) ++counts_[std::bit_cast<uint32_t>(std::abs(x)) >> kDroppedBits];
}

float Histogram::best_range() const {
  const auto edge = [](size_t bin) -> double {
    return std::bit_cast<float>(static_cast<uint32_t>(bin << kDroppedBits));
  };
  size_t end = (std::bit_cast<uint32_t>(std::numeric_limits<float>::max()) >> kDroppedBits);
  while (end > 1 && counts_[end - 1] == 0) --end;
  if (end == 1) return 0;

  double best = 0;
  double least = std::numeric_limits<double>::infinity();
  for (size_t last = end; last > 1 && last + kBinsTried > end; --last) {
    const double range = edge(last);
    const double rounding = std::pow(range / kInt8Steps, 2) / 12;
    double error = 0;
    for (size_t bin = 1; bin < end; ++bin) {
      if (counts_[bin] == 0) continue;
      const double x = (edge(bin) + edge(bin + 1)) / 2;
      const double clipping = x > range ? kClippingWeight * (x - range) * (x - range) : 0;
      error += static_cast<double>(counts_[bin]) * (std::min(rounding, x * x) + clipping);
    }
    if (error < least) {
      least = error;
      best = range;
    }
  }
  return static_cast<float>(best);
}

}  // namespace maskwright::exporting
