#pragma once

#include <cstring>

#include <maskwright/core/ops/kernels/box.h>

namespace maskwright::kernels {

/// The k highest scores of each segment of each row, best first; ties go to the lower index.
/// kEmpty and NaN are never chosen, and slots left over get kEmpty and index -1.
struct TopK {
  int rows = 0;
  int segments = 0;
  int first[kMaxLevels + 1] = {};  // Of each segment; the last is the length of a row.
  int k = 0;
  const float* scores = nullptr;
  float* values = nullptr;     // [rows, segments, k]
  int32_t* indices = nullptr;  // Into the row.

  // On a GPU k is at most kMost. Blocks pick the best of each chunk, until one chunk is left.
  static constexpr int kMost = 4096;
  static constexpr int kChunk = 16384;
  uint64_t* scratch[2] = {};  // [rows, chunks of all segments, k] each.

  static int chunks(int64_t length) {
    return length > 0 ? static_cast<int>((length - 1) / kChunk) + 1 : 1;
  }
};

/// Unique for each index and in the order of choice, highest first; 0 for what is never chosen.
MASKWRIGHT_INLINE uint64_t rank_key(float score, int index) {
  score += 0.0F;  // Makes -0 equal to 0.
  uint32_t bits = 0;
  memcpy(&bits, &score, sizeof bits);
  bits = (bits >> 31U) != 0 ? ~bits : bits | 0x80000000U;
  return score > kEmpty ? (uint64_t{bits} << 32U) | ~static_cast<uint32_t>(index) : 0;
}

MASKWRIGHT_INLINE int index_of(uint64_t key) {
  return static_cast<int>(~static_cast<uint32_t>(key));
}

template <>
void run_cpu(const TopK& kernel);
template <>
void run_cuda(const TopK& kernel, Stream stream);

}  // namespace maskwright::kernels
