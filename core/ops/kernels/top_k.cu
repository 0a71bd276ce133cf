#include <cub/block/block_scan.cuh>

#include <algorithm>

#include <maskwright/core/ops/kernels/cuda_support.cuh>
#include <maskwright/core/ops/kernels/top_k.h>

// A block holds a chunk's scores in its registers, finds the k-th by a radix selection, and writes
// the best in their own order, which settles ties in the next round too. The last round sorts them.
namespace maskwright::kernels {
namespace {

constexpr int kThreads = 1024;
constexpr int kDigitBits = 11;
constexpr int kBins = 1 << kDigitBits;
static_assert(kBins == 2 * kThreads);

using Scan = cub::BlockScan<int, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;

struct Shared {
  int histogram[kBins];
  Scan::TempStorage scan;
  int digit, wanted, within;
};

struct Round {
  int first[kMaxLevels + 1];        // Of each segment; the last is the length of a row.
  int first_chunk[kMaxLevels + 1];  // Likewise.
  const uint64_t* keys;             // Null for the scores themselves.
  uint64_t* picked;                 // [rows, chunks, k], or null in the last round.
};

/// A value that at least `wanted` reach and no more pass; 0 if fewer are above 0.
template <int kHeld>
__device__ uint32_t find_floor(const uint32_t (&held)[kHeld], int wanted, Shared& shared) {
  uint32_t floor = 0;
  for (int decided = 32; decided > 0; decided -= kDigitBits) {
    const int shift = max(decided - kDigitBits, 0);
    const uint32_t bins = 1 << (decided - shift);
    shared.histogram[threadIdx.x] = shared.histogram[threadIdx.x + kThreads] = 0;
    __syncthreads();
    each_lane<kHeld>([&](int j) {
      const uint32_t digit = (held[j] ^ floor) >> shift;
      if (held[j] != 0 && digit < bins) atomicAdd(&shared.histogram[digit], 1);
    });
    __syncthreads();

    const int top = kBins - 1 - 2 * threadIdx.x;
    int counts[2] = {shared.histogram[top], shared.histogram[top - 1]};
    int before[2];
    int all = 0;
    Scan(shared.scan).ExclusiveSum(counts, before, all);
    if (all <= wanted) break;
    each_lane<2>([&](int j) {
      if (before[j] >= wanted || before[j] + counts[j] < wanted) return;
      shared.digit = top - j;
      shared.wanted = wanted - before[j];
      shared.within = counts[j];
    });
    __syncthreads();
    floor |= static_cast<uint32_t>(shared.digit) << shift;
    wanted = shared.wanted;
    if (shared.within == wanted) break;
  }
  __syncthreads();
  return floor;
}

/// Writes the best k of `count` keys to `picked`, and returns how many there were.
template <int kHeld, typename KeyAt>
__device__ int pick(const KeyAt& key_at, int count, int k, uint64_t* picked, Shared& shared) {
  const int first = threadIdx.x / 32 * 32 * kHeld + threadIdx.x % 32;
  uint32_t held[kHeld];  // The upper halves of their keys.
  each_lane<kHeld>(
      [&](int j) { held[j] = key_at(min(first + 32 * j, count - 1)) >> 32; });  // All at once.
  each_lane<kHeld>([&](int j) { held[j] = first + 32 * j < count ? held[j] : 0; });
  const uint32_t floor = count > k ? find_floor(held, k, shared) : 0;

  // Those above the floor count in the lower half of a number, and those on it in the upper.
  int own = 0;
  each_lane<kHeld>([&](int j) { own += held[j] > floor ? 1 : held[j] == floor ? 1 << 16 : 0; });
  int before = 0;
  int all = 0;
  Scan(shared.scan).ExclusiveSum(floor != 0 ? own : own & 0xffff, before, all);
  before = __shfl_sync(kWholeWarp, before, 0);
  const int ties = min(k - (all & 0xffff), all >> 16);
  const unsigned earlier = (1U << threadIdx.x % 32) - 1;
  each_lane<kHeld>([&](int j) {
    const unsigned above = __ballot_sync(kWholeWarp, held[j] > floor);
    const unsigned on = __ballot_sync(kWholeWarp, held[j] == floor);
    const int tie = (before >> 16) + __popc(on & earlier);
    if (held[j] > floor || (held[j] == floor && tie < ties))
      picked[(before & 0xffff) + __popc(above & earlier) + min(tie, ties)] = key_at(first + 32 * j);
    before += __popc(above) + (__popc(on) << 16);
  });
  return (all & 0xffff) + ties;
}

__device__ void sort_descending(uint64_t* keys, int count) {
  int size = 2;
  while (size < count) size *= 2;
  for (int i = count + threadIdx.x; i < size; i += kThreads) keys[i] = 0;
  __syncthreads();
  for (int run = 2; run <= size; run *= 2) {
    for (int gap = run / 2; gap > 0; gap /= 2) {
      for (int pair = threadIdx.x; pair < size / 2; pair += kThreads) {
        const int i = 2 * pair - (pair & (gap - 1));
        const uint64_t a = keys[i];
        const uint64_t b = keys[i + gap];
        if ((a < b) == ((i & run) == 0)) {
          keys[i] = b;
          keys[i + gap] = a;
        }
      }
      // The pairs of a warp lie within 64 keys, which it has to itself while gaps are small.
      gap > 32 || (gap == 1 && run > 32) ? __syncthreads() : __syncwarp();
    }
  }
  __syncthreads();
}

__global__ void __launch_bounds__(kThreads)
    top_k(const __grid_constant__ TopK kernel, const __grid_constant__ Round round) {
  __shared__ Shared shared;
  __shared__ uint64_t best[TopK::kMost];
  int row = blockIdx.x;
  const int chunk = peel(row, round.first_chunk[kernel.segments]);
  int segment = 0;
  while (chunk >= round.first_chunk[segment + 1]) ++segment;
  const int begin = round.first[segment] + (chunk - round.first_chunk[segment]) * TopK::kChunk;
  const int count = min(TopK::kChunk, round.first[segment + 1] - begin);
  const float* scores = kernel.scores + int64_t{row} * kernel.first[kernel.segments];
  const uint64_t* keys = round.keys + int64_t{row} * round.first[kernel.segments] + begin;
  const auto pick_from = [&](const auto& key_at) {
    if (count <= 2 * kThreads)
      return count > 0 ? pick<2>(key_at, count, kernel.k, best, shared) : 0;
    if (count <= 5 * kThreads) return pick<5>(key_at, count, kernel.k, best, shared);
    return pick<TopK::kChunk / kThreads>(key_at, count, kernel.k, best, shared);
  };
  const int found =
      round.keys != nullptr
          ? pick_from([&](int i) { return __ldg(keys + i); })
          : pick_from([&](int i) { return rank_key(__ldg(scores + begin + i), begin + i); });
  __syncthreads();
  if (round.picked == nullptr) sort_descending(best, found);
  for (int j = threadIdx.x; j < kernel.k; j += kThreads) {
    const int64_t slot = int64_t{blockIdx.x} * kernel.k + j;
    if (round.picked != nullptr) {
      round.picked[slot] = j < found ? best[j] : 0;
    } else {
      kernel.indices[slot] = j < found ? index_of(best[j]) : -1;
      kernel.values[slot] = j < found ? scores[index_of(best[j])] : kEmpty;
    }
  }
}

}  // namespace

template <>
void run_cuda(const TopK& kernel, Stream stream) {
  Round round{};
  std::copy_n(kernel.first, kernel.segments + 1, round.first);
  for (int number = 0;; ++number) {
    for (int s = 0; s < kernel.segments; ++s)
      round.first_chunk[s + 1] =
          round.first_chunk[s] + TopK::chunks(round.first[s + 1] - round.first[s]);
    const int chunks = round.first_chunk[kernel.segments];
    round.picked = chunks == kernel.segments ? nullptr : kernel.scratch[number % 2];
    start(top_k, kernel.rows * chunks, kThreads, 0, stream, kernel, round);
    if (round.picked == nullptr) return;
    round.keys = round.picked;
    for (int s = 0; s <= kernel.segments; ++s) round.first[s] = round.first_chunk[s] * kernel.k;
  }
}

}  // namespace maskwright::kernels
