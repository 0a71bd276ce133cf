#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <string>

#include <maskwright/core/array.h>

namespace maskwright {

using Tensor = at::Tensor;
using Tensors = std::map<std::string, Tensor>;

/// A CPU tensor that shares the array's memory and keeps it alive.
[[nodiscard]] Tensor to_tensor(const Array& array);
[[nodiscard]] Tensors to_tensors(const Arrays& arrays);

[[nodiscard]] Array empty_array_like(const Tensor& tensor, const Allocator& allocator = {});

/// A row-major copy on the host.
[[nodiscard]] Array to_array(const Tensor& tensor);
[[nodiscard]] Arrays to_arrays(const Tensors& tensors);

}  // namespace maskwright
