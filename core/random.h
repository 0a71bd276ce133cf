#pragma once

#include <cstdint>
#include <initializer_list>

namespace maskwright {

/// SplitMix64's step: a bijection whose every output bit depends on every input bit.
constexpr uint64_t scramble(uint64_t x) {
  x += 0x9e3779b97f4a7c15ULL;
  x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9ULL;
  x = (x ^ (x >> 27U)) * 0x94d049bb133111ebULL;
  return x ^ (x >> 31U);
}

/// Draws that depend on their keys (seed, step, image) alone and are the same on every platform, so
/// that there is no random state to save or to share between threads.
class Random {
 public:
  Random(std::initializer_list<uint64_t> keys) {
    for (const uint64_t key : keys) state_ = scramble(state_ ^ key);
  }

  uint64_t bits() { return state_ = scramble(state_); }
  double uniform(double low = 0, double high = 1) {
    return low + (high - low) * static_cast<double>(bits() >> 11U) * 0x1p-53;
  }
  bool chance(double probability) { return uniform() < probability; }
  uint64_t below(uint64_t count) { return bits() % count; }

 private:
  uint64_t state_ = 0;
};

}  // namespace maskwright
