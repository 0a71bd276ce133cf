#include <maskwright/core/ops/kernels/cuda_support.cuh>
#include <maskwright/core/ops/kernels/nms.h>

// First a bit for each pair that overlaps, in parallel; then one block walks each list, 64 boxes at
// a time. The walk stays on the device, so nothing waits for the host.
namespace maskwright::kernels {
namespace {

using Word = unsigned long long;
constexpr int kBits = 64;
constexpr int kWalkThreads = 1024;

__global__ void __launch_bounds__(kBits) find_overlaps(const Nms kernel) {
  if (blockIdx.x < blockIdx.y) return;
  const int64_t list = int64_t{blockIdx.z} * kernel.length;
  const int first_column = blockIdx.x * kBits;
  const int row = blockIdx.y * kBits + threadIdx.x;
  const int columns = min(kBits, kernel.length - first_column);

  __shared__ Box boxes[kBits];
  __shared__ int32_t labels[kBits];
  const bool exists = threadIdx.x < columns;
  boxes[threadIdx.x] = exists ? kernel.boxes[list + first_column + threadIdx.x] : Box{};
  labels[threadIdx.x] = exists ? kernel.labels[list + first_column + threadIdx.x] : 0;
  __syncthreads();
  if (row >= kernel.length) return;

  Word bits = 0;
  if (kernel.scores[list + row] != kEmpty) {
    const Box box = kernel.boxes[list + row];
    const int32_t label = kernel.labels[list + row];
    // An IoU is at most the share of this box that is covered, which needs no division.
    const float least = 0.999F * kernel.threshold * box.area();
    Word likely = 0;
    each_lane<kBits>([&](int j) {
      const Box& other = boxes[j];
      const float width = fmaxf(fminf(box.x2, other.x2) - fmaxf(box.x1, other.x1), 0);
      if (!(width * (fminf(box.y2, other.y2) - fmaxf(box.y1, other.y1)) < least))
        likely |= Word{1} << j;
    });
    if (blockIdx.x == blockIdx.y) likely &= ~Word{1} << threadIdx.x;
    for (; likely != 0; likely &= likely - 1) {
      const int j = __ffsll(likely) - 1;
      if (labels[j] == label && iou(box, boxes[j]) > kernel.threshold) bits |= Word{1} << j;
    }
  }
  kernel.overlaps[(list + row) * gridDim.x + blockIdx.x] = static_cast<int64_t>(bits);
}

/// Settles one chunk among itself, in a warp. Most boxes overlap no other of their chunk.
__device__ Word settle(Word gone, const Word* diagonal) {
  const int lane = threadIdx.x % 32;
  Word rivals = __ballot_sync(kWholeWarp, diagonal[lane] != 0) |
                Word{__ballot_sync(kWholeWarp, diagonal[32 + lane] != 0)} << 32;
  for (rivals &= ~gone; rivals != 0; rivals &= (rivals - 1) & ~gone)
    gone |= diagonal[__ffsll(rivals) - 1];
  return gone;
}

// A warp has two rows of each chunk, and reads their first 32 words while the chunk before is done.
__global__ void __launch_bounds__(kWalkThreads) walk(const Nms kernel, int words) {
  extern __shared__ Word removed[];
  __shared__ Word diagonal[kBits];
  __shared__ Word settled;
  auto* halves = reinterpret_cast<unsigned*>(removed);
  const int warp = threadIdx.x / 32;
  const int lane = threadIdx.x % 32;
  const int64_t list = int64_t{blockIdx.x} * kernel.length;
  const auto read = [&](int chunk, int half, int word) {
    const int row = chunk * kBits + 32 * half + warp;
    return row < kernel.length && word < words
               ? static_cast<Word>(kernel.overlaps[(list + row) * words + word])
               : 0;
  };
  Word ahead[2] = {read(0, 0, lane), read(0, 1, lane)};
  for (int i = threadIdx.x; i < words * kBits; i += kWalkThreads) {
    const unsigned empty =
        __ballot_sync(kWholeWarp, i >= kernel.length || kernel.scores[list + i] == kEmpty);
    if (lane == 0) halves[i / 32] = empty;
  }

  int chunk = 0;
  for (int kept = 0; chunk < words && kept < kernel.enough; ++chunk) {
    const Word own[2] = {ahead[0], ahead[1]};
    each_lane<2>([&](int half) {
      ahead[half] = read(chunk + 1, half, chunk + 1 + lane);
      if (lane == 0) diagonal[32 * half + warp] = own[half];
    });
    __syncthreads();
    if (warp == 0) {
      const Word gone = settle(removed[chunk], diagonal);
      __syncwarp();
      if (lane == 0) settled = removed[chunk] = gone;
    }
    __syncthreads();
    const Word gone = settled;
    kept += __popcll(~gone);
    for (int word = chunk + lane; word < words; word += 32) {
      Word bits = 0;
      each_lane<2>([&](int half) {
        if ((gone >> (32 * half + warp) & 1) == 0)
          bits |= word < chunk + 32 ? own[half] : read(chunk, half, word);
      });
      each_lane<2>([&](int half) {
        const auto part = static_cast<unsigned>(bits >> 32 * half);
        if (part != 0) atomicOr(&halves[2 * word + half], part);
      });
    }
  }
  __syncthreads();
  for (int i = threadIdx.x; i < kernel.length; i += kWalkThreads) {
    if (i >= chunk * kBits || (halves[i / 32] >> i % 32 & 1) != 0) kernel.scores[list + i] = kEmpty;
  }
}

}  // namespace

template <>
void run_cuda(const Nms& kernel, Stream stream) {
  const int words = static_cast<int>(divide_up(kernel.length, kBits));
  start(find_overlaps, dim3(words, words, kernel.lists), kBits, 0, stream, kernel);
  start(walk, kernel.lists, kWalkThreads, words * sizeof(Word), stream, kernel, words);
}

}  // namespace maskwright::kernels
