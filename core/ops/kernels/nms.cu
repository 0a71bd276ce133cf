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
  if (threadIdx.x < columns) {
    boxes[threadIdx.x] = kernel.boxes[list + first_column + threadIdx.x];
    labels[threadIdx.x] = kernel.labels[list + first_column + threadIdx.x];
  }
  __syncthreads();
  if (row >= kernel.length) return;

  Word bits = 0;
  if (kernel.scores[list + row] != kEmpty) {
    const Box box = kernel.boxes[list + row];
    const int32_t label = kernel.labels[list + row];
    for (int j = max(0, row + 1 - first_column); j < columns; ++j) {
      if (labels[j] == label && iou(box, boxes[j]) > kernel.threshold) bits |= Word{1} << j;
    }
  }
  kernel.overlaps[(list + row) * gridDim.x + blockIdx.x] = static_cast<int64_t>(bits);
}

__global__ void __launch_bounds__(kWalkThreads) walk(const Nms kernel, int words) {
  extern __shared__ Word removed[];
  __shared__ Word diagonal[kBits];
  const int64_t list = int64_t{blockIdx.x} * kernel.length;
  const auto* overlaps = reinterpret_cast<const Word*>(kernel.overlaps) + list * words;
  for (int w = threadIdx.x; w < words; w += kWalkThreads) removed[w] = 0;

  for (int chunk = 0; chunk < words; ++chunk) {
    const int rows = min(kBits, kernel.length - chunk * kBits);
    const Word* chunk_rows = overlaps + int64_t{chunk} * kBits * words;
    if (threadIdx.x < kBits) {
      diagonal[threadIdx.x] = threadIdx.x < rows ? chunk_rows[threadIdx.x * words + chunk] : 0;
    }
    __syncthreads();
    if (threadIdx.x == 0) {
      Word gone = removed[chunk];
      each_lane<kBits>([&](int j) { gone |= (gone >> j & 1) != 0 ? 0 : diagonal[j]; });
      removed[chunk] = gone;
    }
    __syncthreads();
    const Word gone = removed[chunk];
    for (int j = threadIdx.x / 32; j < rows; j += kWalkThreads / 32) {
      if ((gone >> j & 1) != 0) continue;
      for (int w = chunk + 1 + threadIdx.x % 32; w < words; w += 32) {
        const Word bits = chunk_rows[j * words + w];
        if (bits != 0) atomicOr(&removed[w], bits);
      }
    }
  }
  __syncthreads();
  for (int i = threadIdx.x; i < kernel.length; i += kWalkThreads) {
    if ((removed[i / kBits] >> (i % kBits) & 1) != 0) kernel.scores[list + i] = kEmpty;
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
