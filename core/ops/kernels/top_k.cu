#include <cub/block/block_scan.cuh>

#include <maskwright/core/ops/kernels/cuda_support.cuh>
#include <maskwright/core/ops/kernels/top_k.h>

// One block for each segment. A radix selection narrows the keys down to what fits in shared
// memory, which a bitonic network then sorts. A k beyond that takes several such rounds.
namespace maskwright::kernels {
namespace {

constexpr int kThreads = 1024;
constexpr int kCapacity = 4096;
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
  int begin, end;
  uint64_t ceiling;

  template <typename Visit>
  __device__ void each(Visit visit) const {
    constexpr int kInFlight = 8;
    for (int base = begin + threadIdx.x; base < end; base += kInFlight * kThreads) {
      float loaded[kInFlight];
      each_lane<kInFlight>([&](int j) {
        loaded[j] = base + j * kThreads < end ? scores[base + j * kThreads] : kEmpty;
      });
      each_lane<kInFlight>([&](int j) {
        const uint64_t key = rank_key(loaded[j], base + j * kThreads);
        if (key != 0 && key < ceiling) visit(key);
      });
    }
  }
};

/// A key that at least the best `wanted` candidates reach, and at most kCapacity.
__device__ uint64_t find_floor(const Candidates& candidates, int wanted, Shared& shared) {
  uint64_t floor = 0;
  int shift = 64;  // Keys that share floor's bits from here up are undecided.
  int above = 0;
  int undecided = candidates.end - candidates.begin;
  while (above + undecided > kCapacity) {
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
      __syncthreads();
    }
  }
}

__global__ void __launch_bounds__(kThreads) top_k(const __grid_constant__ TopK kernel) {
  __shared__ Shared shared;
  const int segment = blockIdx.x % kernel.segments;
  const int64_t row = blockIdx.x / kernel.segments;
  Candidates candidates{kernel.scores + row * kernel.first[kernel.segments], kernel.first[segment],
                        kernel.first[segment + 1], ~uint64_t{0}};
  for (int done = 0; done < kernel.k; done += kCapacity) {
    const int wanted = min(kernel.k - done, kCapacity);
    if (threadIdx.x == 0) shared.found = 0;
    __syncthreads();
    const uint64_t floor = find_floor(candidates, wanted, shared);
    candidates.each([&](uint64_t key) {
      if (key >= floor) shared.keys[atomicAdd(&shared.found, 1)] = key;
    });
    __syncthreads();
    const int found = shared.found;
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
  start(top_k, kernel.rows * kernel.segments, kThreads, 0, stream, kernel);
}

}  // namespace maskwright::kernels
