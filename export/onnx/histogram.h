#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace maskwright::exporting {

/// Counts magnitudes by their exponent and first bits, so it needs no range beforehand.
class Histogram {
 public:
  void add(std::span<const float> numbers);

  /// The range of symmetric INT8 steps that loses least of what was added; 0 if all was zero.
  [[nodiscard]] float best_range() const;

 private:
  static constexpr int kDroppedBits = 18;  // Leaves 32 bins for each doubling.

  std::vector<int64_t> counts_ = std::vector<int64_t>(size_t{1} << (31 - kDroppedBits));
};

}  // namespace maskwright::exporting
