#include <cstring>
#include <new>
#include <numeric>
#include <utility>

#include <maskwright/core/array.h>

namespace maskwright {

size_t size_of(DType dtype) {
  switch (dtype) {
    case DType::kUInt8:
      return 1;
    case DType::kFloat16:
    case DType::kBFloat16:
      return 2;
    case DType::kInt32:
    case DType::kFloat32:
      return 4;
    case DType::kInt64:
    case DType::kFloat64:
      break;
  }
  return 8;
}

Array Array::empty(DType dtype, std::vector<int64_t> shape, const Allocator& allocator) {
  Array array{dtype, std::move(shape), nullptr};
  array.memory = allocator ? allocator(array.bytes())
                           : std::shared_ptr<void>(::operator new(array.bytes()),
                                                   [](void* block) { ::operator delete(block); });
  return array;
}

Array Array::zeros(DType dtype, std::vector<int64_t> shape, const Allocator& allocator) {
  Array array = empty(dtype, std::move(shape), allocator);
  if (array.bytes() > 0) std::memset(array.memory.get(), 0, array.bytes());
  return array;
}

size_t Array::size() const {
  return std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies<>());
}

}  // namespace maskwright
