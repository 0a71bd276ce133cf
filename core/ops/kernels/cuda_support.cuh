#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

#include <maskwright/core/ops/kernels/kernel.h>

namespace maskwright::kernels {

inline constexpr unsigned kWholeWarp = 0xffffffffU;

__host__ __device__ constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

inline void check_started() {
  const cudaError_t status = cudaGetLastError();
  if (status != cudaSuccess) {
    throw std::runtime_error(std::string("a CUDA kernel did not start: ") +
                             cudaGetErrorString(status));
  }
}

template <typename... Parameters, typename... Arguments>
void start(void (*kernel)(Parameters...), dim3 grid, dim3 block, size_t shared_bytes, Stream stream,
           const Arguments&... arguments) {
  if (grid.x == 0 || grid.y == 0 || grid.z == 0) return;
  kernel<<<grid, block, shared_bytes, static_cast<cudaStream_t>(stream)>>>(arguments...);
  check_started();
}

/// Of the current GPU.
inline int multiprocessors() {
  int device = 0;
  int count = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device);
  return count;
}

/// Calls `body` with a value of the element's type.
template <typename Body>
void with_type(Element element, Body body) {
  if (element == Element::kFloat32) body(float{});
  if (element == Element::kBFloat16) body(__nv_bfloat16{});
  if (element == Element::kFloat16) body(__half{});
}

}  // namespace maskwright::kernels
