#include <cuda_fp8.h>

#include <maskwright/core/ops/kernels/cuda_support.cuh>
#include <maskwright/core/ops/kernels/hopper/convolution.h>

namespace maskwright::kernels {
namespace {

constexpr int kThreads = ToFloat8::kScratch;
constexpr int kValuesAnItem = 16;
constexpr int64_t kSampledStretches = 4 * ToFloat8::kScratch;  // Of kThreads items each.
constexpr int kRoundingBlocks = 132 * 8;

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
  const int64_t stride = divide_up(divide_up(items, kThreads), kSampledStretches) * kThreads;
  float largest = 0;
  for (int64_t i = blockIdx.x * stride + threadIdx.x; i < items; i += gridDim.x * stride) {
    const auto values = load<__nv_bfloat16, kValuesAnItem>(part.values, i * kValuesAnItem);
    each_lane<kValuesAnItem>([&](int lane) { largest = fmaxf(largest, fabsf(values[lane])); });
  }
  largest = largest_in_block(largest);
  if (threadIdx.x == 0) job.scratch[blockIdx.y * kThreads + blockIdx.x] = largest;
}

__global__ void __launch_bounds__(kThreads) round_all(const __grid_constant__ ToFloat8 job) {
  const ToFloat8::Part& part = job.parts[blockIdx.y];
  const int64_t items = part.count / kValuesAnItem;
  if (int64_t{blockIdx.x} * kThreads >= items) return;
  const bool wide = part.operand == Operand::kWideFloat8;
  int exponent = 0;
  frexpf(largest_in_block(job.scratch[blockIdx.y * kThreads + threadIdx.x]), &exponent);
  // The sample ends below 64 of E4M3's 448, or 256 of E5M2's 57,344.
  const float scale = ldexpf(1, min((wide ? 8 : 6) - exponent, 60));
  if (blockIdx.x == 0 && threadIdx.x == 0) job.factors[blockIdx.y] = 1 / scale;
  for (int64_t i = blockIdx.x * kThreads + threadIdx.x; i < items; i += gridDim.x * kThreads) {
    const auto values = load<__nv_bfloat16, kValuesAnItem>(part.values, i * kValuesAnItem);
    Pack<__nv_fp8x2_storage_t, kValuesAnItem / 2> pairs;
    each_lane<kValuesAnItem / 2>([&](int k) {
      const float2 two{values[2 * k] * scale, values[2 * k + 1] * scale};
      pairs[k] = wide ? __nv_cvt_float2_to_fp8x2(two, __NV_SATFINITE, __NV_E5M2)
                      : __nv_cvt_float2_to_fp8x2(two, __NV_SATFINITE, __NV_E4M3);
    });
    static_cast<decltype(pairs)*>(part.rounded)[i] = pairs;
  }
}

}  // namespace

template <>
void run_cuda(const ToFloat8& job, Stream stream) {
  start(sample, dim3(ToFloat8::kScratch, 2), kThreads, 0, stream, job);
  start(round_all, dim3(kRoundingBlocks, 2), kThreads, 0, stream, job);
}

}  // namespace maskwright::kernels
