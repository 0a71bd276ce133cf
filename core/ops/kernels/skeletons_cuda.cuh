#pragma once

#include <algorithm>

#include <maskwright/core/ops/kernels/cuda_support.cuh>

namespace maskwright::kernels {

inline constexpr int kItemThreads = 256;
inline constexpr int kColumnThreads = 512;
inline constexpr int kColumnBlocks = 528;  // Fills the largest cards and keeps the atomics few.

template <typename Kernel, typename T>
__global__ void __launch_bounds__(kItemThreads) items(const __grid_constant__ Kernel kernel) {
  const unsigned i = blockIdx.x * kItemThreads + threadIdx.x;
  if (i >= kernel.count) return;
  if constexpr (TypedKernel<Kernel>) {
    kernel.template item<T>(static_cast<int>(i));
  } else {
    kernel.item(static_cast<int>(i));
  }
}

// A thread keeps its channels (x) and strides over the rows (y).
template <typename Kernel, typename T>
__global__ void __launch_bounds__(kColumnThreads) columns(const __grid_constant__ Kernel kernel) {
  const int width = blockDim.x * kLanes;
  const int channel = blockIdx.y * width + threadIdx.x * kLanes;
  Lanes sums[Kernel::kSums] = {};
  if (channel < kernel.channels) {
    const int stride = gridDim.x * blockDim.y;
    const auto visit = visitor<T>(kernel, channel);
#pragma unroll 2
    for (int row = blockIdx.x * blockDim.y + threadIdx.y; row < kernel.rows; row += stride) {
      visit(row, sums);
    }
  }
  if (kernel.totals == nullptr) return;

  __shared__ Lanes partial[kColumnThreads];
  const int thread = threadIdx.y * blockDim.x + threadIdx.x;
  const int own = blockIdx.y * width + thread;
#pragma unroll
  for (int s = 0; s < Kernel::kSums; ++s) {
    __syncthreads();
    partial[thread] = sums[s];
    __syncthreads();
    if (thread < width && own < kernel.channels) {
      float total = 0;
      for (int y = 0; y < blockDim.y; ++y) {
        total += partial[y * blockDim.x + thread / kLanes][thread % kLanes];
      }
      atomicAdd(kernel.totals + s * kernel.channels + own, total);
    }
  }
}

template <typename Kernel, typename T>
void run_typed(const Kernel& kernel, Stream stream) {
  if constexpr (ColumnKernel<Kernel>) {
    const int groups = kernel.channels / kLanes;
    const int across = std::min(groups, 32);
    const dim3 block(across, kColumnThreads / across);
    const int64_t strips = divide_up(groups, across);
    const int64_t blocks =
        std::min(divide_up(kernel.rows, 2 * block.y), divide_up(kColumnBlocks, strips));
    start(columns<Kernel, T>, dim3(blocks, strips), block, 0, stream, kernel);
  } else {
    start(items<Kernel, T>, divide_up(kernel.count, kItemThreads), kItemThreads, 0, stream, kernel);
  }
}

template <typename Kernel>
void run_cuda(const Kernel& kernel, Stream stream) {
  if constexpr (TypedKernel<Kernel>) {
    with_type(kernel.element,
              [&](auto type) { run_typed<Kernel, decltype(type)>(kernel, stream); });
  } else {
    run_typed<Kernel, float>(kernel, stream);
  }
}

}  // namespace maskwright::kernels
