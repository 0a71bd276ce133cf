#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace maskwright {

enum class DType { kUInt8, kInt32, kInt64, kFloat16, kBFloat16, kFloat32, kFloat64 };

[[nodiscard]] size_t size_of(DType dtype);

/// Gives uninitialized host memory; the trainer's hands out page-locked blocks.
using Allocator = std::function<std::shared_ptr<void>(size_t bytes)>;

/// A dense row-major block of numbers on the host: what code without LibTorch has for a tensor.
/// Copies share their memory.
struct Array {
  DType dtype = DType::kFloat32;
  std::vector<int64_t> shape;
  std::shared_ptr<void> memory;

  /// Uninitialized. Without an allocator the memory comes from the heap.
  static Array empty(DType dtype, std::vector<int64_t> shape, const Allocator& allocator = {});
  static Array zeros(DType dtype, std::vector<int64_t> shape, const Allocator& allocator = {});

  [[nodiscard]] size_t size() const;
  [[nodiscard]] size_t bytes() const { return size() * size_of(dtype); }

  template <typename T>
  [[nodiscard]] std::span<T> as() const {
    return {static_cast<T*>(memory.get()), bytes() / sizeof(T)};
  }
};

using Arrays = std::map<std::string, Array>;

}  // namespace maskwright
