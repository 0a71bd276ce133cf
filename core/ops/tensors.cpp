#include <ATen/ATen.h>

#include <algorithm>
#include <array>

#include <maskwright/core/ops/tensors.h>
#include <maskwright/core/threads.h>

namespace maskwright {
namespace {

// In the order of DType.
constexpr std::array kScalarTypes{at::kByte,     at::kInt,   at::kLong,  at::kHalf,
                                  at::kBFloat16, at::kFloat, at::kDouble};

}  // namespace

Tensor to_tensor(const Array& array) {
  return at::from_blob(
      array.memory.get(), array.shape, [memory = array.memory](void*) {},
      at::dtype(kScalarTypes.at(static_cast<size_t>(array.dtype))));
}

Tensors to_tensors(const Arrays& arrays) {
  Tensors tensors;
  for (const auto& [name, array] : arrays) tensors[name] = to_tensor(array);
  return tensors;
}

Array empty_array_like(const Tensor& tensor, const Allocator& allocator) {
  const at::ScalarType type = tensor.scalar_type() == at::kBool ? at::kByte : tensor.scalar_type();
  const auto* found = std::find(kScalarTypes.begin(), kScalarTypes.end(), type);
  TORCH_CHECK(found != kScalarTypes.end(), "an Array cannot hold ", type);
  return Array::empty(static_cast<DType>(found - kScalarTypes.begin()), tensor.sizes().vec(),
                      allocator);
}

Array to_array(const Tensor& tensor) {
  Array array = empty_array_like(tensor);
  to_tensor(array).copy_(tensor.detach());
  return array;
}

Arrays to_arrays(const Tensors& tensors) {
  Arrays arrays;
  std::vector<Array> from_gpu;
  for (const auto& [name, tensor] : tensors) {
    arrays[name] = empty_array_like(tensor);
    if (tensor.is_cuda() && tensor.numel() > 0) from_gpu.push_back(arrays[name]);
  }
  // The first touch of new pages takes longer than the copy, and all cores can share it.
  parallel_for(from_gpu.size(),
               [&](size_t i) { std::memset(from_gpu[i].memory.get(), 0, from_gpu[i].bytes()); });
  for (const auto& [name, tensor] : tensors) to_tensor(arrays[name]).copy_(tensor.detach());
  return arrays;
}

}  // namespace maskwright
