#include <cub/block/block_scan.cuh>

#include <algorithm>

#include <maskwright/core/ops/kernels/cuda_support.cuh>
#include <maskwright/core/ops/kernels/top_k.h>

// A block holds a chunk's scores in its registers, finds the k-th by a radix selection, and writes
// the best in their own order, which settles ties in the next round too, and in the ranking.
namespace maskwright::kernels {
namespace {

constexpr int kThreads = 1024;
constexpr int kRankingWarps = 8;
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
  uint64_t* picked;                 // [rows, chunks, k]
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

__global__ void __launch_bounds__(kThreads)
    pick_in_chunks(const __grid_constant__ TopK kernel, const __grid_constant__ Round round) {
  __shared__ Shared shared;
  uint64_t* best = round.picked + int64_t{blockIdx.x} * kernel.k;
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
  for (int j = found + threadIdx.x; j < kernel.k; j += kThreads) best[j] = 0;
}

/// A block finds the places of 32 keys of a segment by counting those that go before each.
__global__ void __launch_bounds__(32 * kRankingWarps)
    rank(const __grid_constant__ TopK kernel, const uint64_t* picked) {
  __shared__ Pack<uint32_t, 32> uppers[TopK::kMost / 32];
  __shared__ int counts[kRankingWarps][32];
  const int lane = threadIdx.x % 32;
  const int warp = threadIdx.x / 32;
  const int groups = divide_up(kernel.k, 32);
  int segment = blockIdx.x;
  const int own = peel(segment, groups);
  const uint64_t* keys = picked + int64_t{segment} * kernel.k;
  const auto key_in = [&](int group) {
    return 32 * group + lane < kernel.k ? __ldg(keys + 32 * group + lane) : 0;
  };
  const uint64_t key = key_in(own);
#pragma unroll 4
  for (int group = warp; group < groups; group += kRankingWarps)
    uppers[group][lane] = key_in(group) >> 32;
  __syncwarp();

  const uint32_t upper = key >> 32;
  int count = 0;
  for (int group = warp; group < groups; group += kRankingWarps) {
    const Pack<uint32_t, 32> others = uppers[group];
    if (group == own) {
      each_lane<32>([&](int j) { count += others[j] > upper - (j < lane ? 1 : 0); });
    } else {
      const uint32_t bar = upper - (group < own ? 1 : 0);
      each_lane<32>([&](int j) { count += others[j] > bar; });
    }
  }
  counts[warp][lane] = count;
  __syncthreads();
  if (warp > 0 || 32 * own + lane >= kernel.k) return;
  each_lane<kRankingWarps - 1>([&](int other) { count += counts[other + 1][lane]; });
  const int64_t slot = int64_t{segment} * kernel.k + (key != 0 ? count : 32 * own + lane);
  kernel.indices[slot] = key != 0 ? index_of(key) : -1;
  kernel.values[slot] =
      key != 0 ? kernel.scores[int64_t{segment / kernel.segments} * kernel.first[kernel.segments] +
                               index_of(key)]
               : kEmpty;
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
    round.picked = kernel.scratch[number % 2];
    start(pick_in_chunks, kernel.rows * chunks, kThreads, 0, stream, kernel, round);
    if (chunks == kernel.segments)
      return start(rank, kernel.rows * chunks * divide_up(kernel.k, 32), 32 * kRankingWarps, 0,
                   stream, kernel, round.picked);
    round.keys = round.picked;
    for (int s = 0; s <= kernel.segments; ++s) round.first[s] = round.first_chunk[s] * kernel.k;
  }
}

}  // namespace maskwright::kernels
