#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace maskwright {

/// Builds runs from stretches that may be empty or repeat the last value.
class RunWriter {
 public:
  void add(bool value, uint32_t length) {
    if (length == 0) return;
    if (value != (counts_.size() % 2 == 0)) counts_.push_back(0);
    counts_.back() += length;
  }
  std::vector<uint32_t> take() { return std::move(counts_); }

 private:
  std::vector<uint32_t> counts_{0};
};

}  // namespace maskwright
