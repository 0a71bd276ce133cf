#include <cub/block/block_scan.cuh>

#include <maskwright/core/ops/kernels/cuda_support.cuh>
#include <maskwright/core/ops/kernels/top_k.h>

// One block for each segment. A radix selection narrows the keys down to what fits in shared
// memory, which a bitonic network then sorts. A k beyond that takes several such rounds. Long
// segments are first thinned by the same selection, with a block for each chunk.
namespace maskwright::kernels {
namespace {

constexpr int kThreads = 1024;
constexpr int kCapacity = TopK::kMostAtOnce;
constexpr int kDigitBits = 11;
constexpr int kBins = 1 << kDigitBits;
static_assert(kBins == 2 * kThreads);

using Scan = cub::BlockScan<int, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;

struct Shared {
  uint64_t keys[kCapacity];
  int histogram[kBins];
  Scan::TempStorage scan;
  int digit, above, within, found;
};

/// The part of a segment that earlier rounds have left: the keys below `ceiling`.
struct Candidates {
  const float* scores;
  const uint64_t* keys;  // If not null, the candidates are these.
  int begin, end;
  uint64_t ceiling = ~uint64_t{0};

  template <typename Visit>
  __device__ void each(Visit visit) const {
    constexpr int kInFlight = 8;
    for (int base = begin + threadIdx.x; base < end; base += kInFlight * kThreads) {
      uint64_t loaded[kInFlight];
      const auto read = [&](const auto& key_at) {
        each_lane<kInFlight>([&](int j) { loaded[j] = key_at(min(base + j * kThreads, end - 1)); });
      };
      if (keys != nullptr) {
        read([&](int i) { return keys[i]; });
      } else {
        read([&](int i) { return rank_key(scores[i], i); });
      }
      each_lane<kInFlight>([&](int j) {
        if (base + j * kThreads < end && loaded[j] != 0 && loaded[j] < ceiling) visit(loaded[j]);
      });
    }
  }
};

/// A key that at least the best `wanted` candidates reach, and at most their room.
__device__ uint64_t find_floor(const Candidates& candidates, int wanted, Shared& shared) {
  uint64_t floor = 0;
  int shift = 64;  // Keys that share floor's bits from here up are undecided.
  int above = 0;
  int undecided = candidates.end - candidates.begin;
  while (above + undecided > TopK::room(wanted)) {
    const int next = max(shift - kDigitBits, 0);
    shared.histogram[threadIdx.x] = 0;
    shared.histogram[threadIdx.x + kThreads] = 0;
    if (threadIdx.x == 0) shared.digit = -1;
    __syncthreads();
    candidates.each([&](uint64_t key) {
      if (shift == 64 || (key ^ floor) >> shift == 0) {
        atomicAdd(&shared.histogram[(key ^ floor) >> next], 1);
      }
    });
    __syncthreads();

    const int top = kBins - 1 - 2 * threadIdx.x;
    int counts[2] = {shared.histogram[top], shared.histogram[top - 1]};
    int before[2];
    Scan(shared.scan).ExclusiveSum(counts, before);
    each_lane<2>([&](int j) {
      if (above + before[j] < wanted && above + before[j] + counts[j] >= wanted) {
        shared.digit = top - j;
        shared.above = above + before[j];
        shared.within = counts[j];
      }
    });
    __syncthreads();
    const int digit = shared.digit;
    above = shared.above;
    undecided = shared.within;
    __syncthreads();
    if (digit < 0) break;  // There are fewer candidates than wanted.
    floor |= static_cast<uint64_t>(digit) << next;
    shift = next;
  }
  return floor;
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

/// Puts the best `wanted` candidates, and perhaps more, in `shared.keys`. Returns their number.
__device__ int pick(const Candidates& candidates, int wanted, Shared& shared) {
  if (threadIdx.x == 0) shared.found = 0;
  __syncthreads();
  const uint64_t floor = find_floor(candidates, wanted, shared);
  candidates.each([&](uint64_t key) {
    if (key >= floor) shared.keys[atomicAdd(&shared.found, 1)] = key;
  });
  __syncthreads();
  return shared.found;
}

__global__ void __launch_bounds__(kThreads) thin_chunks(const __grid_constant__ TopK kernel) {
  __shared__ Shared shared;
  int row = blockIdx.x;
  const int chunk = peel(row, kernel.first_chunk[kernel.segments]);
  int segment = 0;
  while (chunk >= kernel.first_chunk[segment + 1]) ++segment;
  const int begin = kernel.first[segment] + (chunk - kernel.first_chunk[segment]) * TopK::kChunk;
  const int found = pick({kernel.scores + int64_t{row} * kernel.first[kernel.segments], nullptr,
                          begin, min(begin + TopK::kChunk, kernel.first[segment + 1])},
                         kernel.k, shared);
  const int room = TopK::room(kernel.k);
  for (int j = threadIdx.x; j < room; j += kThreads)
    kernel.picked[int64_t{blockIdx.x} * room + j] = j < found ? shared.keys[j] : 0;
}

__global__ void __launch_bounds__(kThreads) top_k(const __grid_constant__ TopK kernel) {
  __shared__ Shared shared;
  const int segment = blockIdx.x % kernel.segments;
  const int64_t row = blockIdx.x / kernel.segments;
  Candidates candidates{kernel.scores + row * kernel.first[kernel.segments], nullptr,
                        kernel.first[segment], kernel.first[segment + 1]};
  if (kernel.picked != nullptr) {
    const int room = TopK::room(kernel.k);
    candidates.keys = kernel.picked + row * kernel.first_chunk[kernel.segments] * room;
    candidates.begin = kernel.first_chunk[segment] * room;
    candidates.end = kernel.first_chunk[segment + 1] * room;
  }
  for (int done = 0; done < kernel.k; done += kCapacity) {
    const int wanted = min(kernel.k - done, kCapacity);
    const int found = pick(candidates, wanted, shared);
    sort_descending(shared.keys, found);
    for (int j = threadIdx.x; j < wanted; j += kThreads) {
      const int index = j < found ? index_of(shared.keys[j]) : -1;
      const int64_t slot = int64_t{blockIdx.x} * kernel.k + done + j;
      kernel.indices[slot] = index;
      kernel.values[slot] = index >= 0 ? candidates.scores[index] : kEmpty;
    }
    candidates.ceiling = found >= wanted ? shared.keys[wanted - 1] : 0;
  }
}

}  // namespace

template <>
void run_cuda(const TopK& kernel, Stream stream) {
  if (kernel.picked != nullptr)
    start(thin_chunks, kernel.rows * kernel.first_chunk[kernel.segments], kThreads, 0, stream,
          kernel);
  start(top_k, kernel.rows * kernel.segments, kThreads, 0, stream, kernel);
}

}  // namespace maskwright::kernels
