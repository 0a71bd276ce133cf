#include <ATen/TensorIterator.h>

#ifdef MASKWRIGHT_CUDA
#include <c10/cuda/CUDAStream.h>
#endif

#include <atomic>

#include <maskwright/core/ops/launch.h>

namespace maskwright {

// at::parallel_for is inline OpenMP, which under another compiler than LibTorch's would start a
// second pool of threads. An iterator's loop is compiled into LibTorch and uses its own.
void kernels::parallel_for(int64_t count, const std::function<void(int64_t)>& body) {
  if (count <= 1) {
    if (count == 1) body(0);
    return;
  }
  const Tensor indices = at::arange(count, at::kLong);
  // A thread that the loader holds up leaves its share to the others.
  std::atomic<int64_t> next = 0;
  at::TensorIteratorConfig().add_const_input(indices).build().for_each(
      [&](char** /*data*/, const int64_t* /*strides*/, int64_t /*length*/) {
        for (int64_t i = next++; i < count; i = next++) body(i);
      },
      /*grain_size=*/1);
}

namespace ops {

kernels::Stream current_stream([[maybe_unused]] at::Device device) {
#ifdef MASKWRIGHT_CUDA
  return c10::cuda::getCurrentCUDAStream(device.index()).stream();
#else
  return nullptr;
#endif
}

bool has_kernels(const Tensor& tensor) {
  const at::ScalarType type = tensor.scalar_type();
  return type == at::kFloat || (tensor.is_cuda() && (type == at::kBFloat16 || type == at::kHalf));
}

kernels::Element element_of(const Tensor& tensor) {
  TORCH_CHECK(has_kernels(tensor), "no kernels for ", tensor.scalar_type(), " on ",
              tensor.device());
  if (tensor.scalar_type() == at::kFloat) return kernels::Element::kFloat32;
  return tensor.scalar_type() == at::kHalf ? kernels::Element::kFloat16
                                           : kernels::Element::kBFloat16;
}

bool can_fuse(const Tensor& map) {
  return execution().fused && has_kernels(map) && map.size(1) % kernels::kLanes == 0;
}

Tensor packed(const Tensor& tensor) {
  if (!tensor.defined()) return tensor;
  const auto format =
      tensor.dim() == 4 ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous;
  const Tensor dense = tensor.contiguous(format);
  return reinterpret_cast<uintptr_t>(dense.const_data_ptr()) % 16 == 0 ? dense
                                                                       : dense.clone(format);
}

}  // namespace ops
}  // namespace maskwright
