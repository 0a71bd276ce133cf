#include <maskwright/core/ops/kernels/hopper/convolution.h>
#include <maskwright/core/ops/kernels/hopper/float8.cuh>

namespace maskwright::kernels {
namespace {

using namespace hopper;

constexpr int kThreads = ToFloat8::kScratch;
constexpr int kValuesAnItem = 16;
constexpr int64_t kSampledStretches = ToFloat8::kScratch;  // Of kThreads items each.

__device__ float largest_in_block(float value) {
  __shared__ unsigned largest;
  if (threadIdx.x == 0) largest = 0;
  __syncthreads();
  const unsigned in_warp = __reduce_max_sync(kWholeWarp, __float_as_uint(value));
  if (threadIdx.x % 32 == 0) atomicMax(&largest, in_warp);
  __syncthreads();
  return __uint_as_float(largest);
}

__global__ void __launch_bounds__(kThreads) sample(const __grid_constant__ ToFloat8 job) {
  const ToFloat8::Part& part = job.parts[blockIdx.y];
  const int64_t items = part.count / kValuesAnItem;
  const int64_t stride =
      max(divide_up(divide_up(items, kThreads), kSampledStretches), int64_t{1}) * kThreads;
  float largest = 0;
  for (int64_t i = blockIdx.x * stride + threadIdx.x; i < items; i += gridDim.x * stride) {
    const auto values = load<__nv_bfloat16, kValuesAnItem>(part.values, i * kValuesAnItem);
    each_lane<kValuesAnItem>([&](int lane) { largest = fmaxf(largest, fabsf(values[lane])); });
  }
  largest = largest_in_block(largest);
  if (threadIdx.x == 0) job.scratch[blockIdx.y * kThreads + blockIdx.x] = largest;
}

/// A block takes kPixels by kChannels at a time, and a thread 16 pixels of 8 channels.
__device__ void round_with_columns(const ToFloat8& job, float scale) {
  using Layout = Float8WeightGradient;
  const ToFloat8::Part& part = job.parts[0];
  const int pixels = static_cast<int>(part.count / job.channels);
  const int tiles = divide_up(pixels, Layout::kPixels);
  const int across = job.channels / Layout::kChannels;
  const int lane = threadIdx.x % 32;
  const int slice = blockIdx.x % across;
  const int channel = slice * Layout::kChannels + lane * kLanes;
  Lanes sums{};
  for (int tile = blockIdx.x / across; tile < tiles; tile += gridDim.x / across) {
    const int group = (tiles - 1 - tile) * (Layout::kPixels / 16) + threadIdx.x / 32;
    Pack<uint32_t, 4> columns[kLanes];
    const int64_t start = (int64_t{16} * group * job.channels + channel) / kLanes;
    const int step = job.channels / kLanes;
    const int left = pixels - 16 * group;
    const uint4* from = static_cast<const uint4*>(part.values) + start;
    uint2* to = static_cast<uint2*>(part.rounded) + start;
    each_lane<2>([&](int half) {
      uint4 stored[8];
      each_lane<8>([&](int i) {
        const int pixel = Layout::pixel_at(8 * half + i);
        stored[i] = pixel < left ? from[pixel * step] : uint4{};
      });
      each_lane<2>([&](int word) {
        uint32_t pairs[4][kLanes / 2];  // Of channels, for four pixels.
        each_lane<4>([&](int i) {
          const auto values = load<__nv_bfloat16>(&stored[4 * word + i], 0);
          each_lane([&](int c) { sums[c] += values[c]; });
          uint32_t* own = pairs[i];
          each_lane<kLanes / 2>([&](int k) {
            own[k] = two_bytes(scale * values[2 * k], scale * values[2 * k + 1], true);
          });
          const int pixel = Layout::pixel_at(8 * half + 4 * word + i);
          if (pixel < left) to[pixel * step] = {own[0] | own[1] << 16, own[2] | own[3] << 16};
        });
        each_lane([&](int c) {
          columns[c][2 * half + word] =
              __byte_perm(pairs[0][c / 2] | pairs[1][c / 2] << 16,
                          pairs[2][c / 2] | pairs[3][c / 2] << 16, c % 2 == 0 ? 0x6420 : 0x7531);
        });
      });
    });
    const int64_t first =
        (int64_t{slice} * tiles * (Layout::kPixels / 16) + group) * Layout::kChannels;
    each_lane([&](int c) {
      static_cast<Pack<uint32_t, 4>*>(job.columns)[first + 32 * c + lane] = columns[c];
    });
  }
  if (job.sums == nullptr) return;
  __shared__ Lanes partial[kThreads];
  partial[threadIdx.x] = sums;
  __syncthreads();
  float total = 0;
  each_lane<kThreads / 32>(
      [&](int warp) { total += partial[32 * warp + threadIdx.x / kLanes][threadIdx.x % kLanes]; });
  atomicAdd(job.sums + slice * Layout::kChannels + threadIdx.x, total);
}

// Both go from the end of a map, which the cache may still hold.
template <bool kColumns>
__global__ void __launch_bounds__(kThreads, kColumns ? 2 : 8)
    round_all(const __grid_constant__ ToFloat8 job) {
  const ToFloat8::Part& part = job.parts[blockIdx.y];
  const int64_t items = part.count / kValuesAnItem;
  if (int64_t{blockIdx.x} * kThreads >= items) return;
  const bool wide = part.operand == Operand::kWideFloat8;
  const float scale =
      scale_for(largest_in_block(job.scratch[blockIdx.y * kThreads + threadIdx.x]), wide);
  if (blockIdx.x == 0 && threadIdx.x == 0) job.factors[blockIdx.y] = 1 / scale;
  if (kColumns && blockIdx.y == 0) return round_with_columns(job, scale);
  for (int64_t i = items - 1 - (blockIdx.x * kThreads + threadIdx.x); i >= 0;
       i -= gridDim.x * kThreads) {
    const auto v = load<__nv_bfloat16, kValuesAnItem>(part.values, i * kValuesAnItem);
    Pack<uint32_t, kValuesAnItem / 4> words;
    each_lane<kValuesAnItem / 4>([&](int k) {
      words[k] = two_bytes(v[4 * k] * scale, v[4 * k + 1] * scale, wide) |
                 two_bytes(v[4 * k + 2] * scale, v[4 * k + 3] * scale, wide) << 16;
    });
    static_cast<decltype(words)*>(part.rounded)[i] = words;
  }
}

}  // namespace

template <>
void run_cuda(const ToFloat8& job, Stream stream) {
  start(sample, dim3(ToFloat8::kScratch, 2), kThreads, 0, stream, job);
  if (job.columns == nullptr)
    return start(round_all<false>, dim3(8 * multiprocessors(), 2), kThreads, 0, stream, job);
  const int across = job.channels / Float8WeightGradient::kChannels;
  start(round_all<true>, dim3(divide_up(2 * multiprocessors(), across) * across, 2), kThreads, 0,
        stream, job);
}

}  // namespace maskwright::kernels
