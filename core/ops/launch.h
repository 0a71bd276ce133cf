#pragma once

#include <ATen/ATen.h>

#include <limits>

#include <maskwright/core/ops/execution.h>
#include <maskwright/core/ops/kernels/kernel.h>

// What ties tensors to the kernels, which know only pointers.
namespace maskwright::ops {

[[nodiscard]] kernels::Stream current_stream(at::Device device);

/// For a kernel that has no twin.
template <typename Kernel>
void launch_on_gpu([[maybe_unused]] at::Device device, [[maybe_unused]] const Kernel& kernel) {
#ifdef MASKWRIGHT_CUDA
  const c10::DeviceGuard guard(device);
  kernels::run_cuda(kernel, current_stream(device));
#endif
}

/// Queues `kernel` on the GPU's current stream, or runs its twin.
template <typename Kernel>
void launch([[maybe_unused]] at::Device device, const Kernel& kernel) {
  if constexpr (requires { kernel.count; }) {
    TORCH_CHECK(kernel.count <= std::numeric_limits<int32_t>::max(),
                "a tensor is too large for one kernel; lower the batch size or the image size");
  }
#ifdef MASKWRIGHT_CUDA
  if (device.is_cuda()) return launch_on_gpu(device, kernel);
#endif
  TORCH_CHECK(device.is_cpu(), "this build of Maskwright has no kernels for ", device);
  kernels::run_cpu(kernel);
}

/// Whether the typed kernels take this tensor: fp32 anywhere, bf16 and fp16 on a GPU.
[[nodiscard]] bool has_kernels(const Tensor& tensor);
[[nodiscard]] kernels::Element element_of(const Tensor& tensor);

/// Whether `execution()` allows fused kernels and they can take this map [N, C, ...].
[[nodiscard]] bool can_fuse(const Tensor& map);

/// Null for an undefined tensor.
template <typename T = void>
[[nodiscard]] T* pointer(const Tensor& tensor) {
  return tensor.defined() ? static_cast<T*>(tensor.data_ptr()) : nullptr;
}

[[nodiscard]] inline int extent(const Tensor& tensor, int64_t dim) {
  return static_cast<int>(tensor.size(dim));
}

/// Dense, channels-last if it is a map, and aligned for 16-byte loads. Copies only if it must.
[[nodiscard]] Tensor packed(const Tensor& tensor);
[[nodiscard]] inline Tensor packed(const Tensor& tensor, at::ScalarType type) {
  return packed(tensor.to(type));
}

/// An uninitialized channels-last map of `like`'s type and device.
[[nodiscard]] inline Tensor empty_map(at::IntArrayRef sizes, const Tensor& like) {
  return at::empty(sizes, like.options(), at::MemoryFormat::ChannelsLast);
}

}  // namespace maskwright::ops
