#pragma once

#include <cuda_fp8.h>

#include <maskwright/core/ops/kernels/cuda_support.cuh>

// wide: E5M2, and not E4M3.
namespace maskwright::kernels::hopper {

/// The power of two that puts a sample's largest value below 64 of E4M3's 448, or 256 of E5M2's
/// 57,344.
__device__ inline float scale_for(float largest, bool wide) {
  int exponent = 0;
  frexpf(largest, &exponent);
  return ldexpf(1, min((wide ? 8 : 6) - exponent, 60));
}

__device__ inline uint32_t two_bytes(float first, float second, bool wide) {
  return wide ? __nv_cvt_float2_to_fp8x2({first, second}, __NV_SATFINITE, __NV_E5M2)
              : __nv_cvt_float2_to_fp8x2({first, second}, __NV_SATFINITE, __NV_E4M3);
}

}  // namespace maskwright::kernels::hopper
