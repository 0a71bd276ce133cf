#pragma once

#include <array>

#include <maskwright/core/ops/kernels/hopper/tiling.cuh>

// Describes a convolution's tensors to the copy engine.
namespace maskwright::kernels::hopper {

inline void check(bool done, const char* what) {
  if (!done) throw std::runtime_error(std::string("CUDA could not ") + what);
}

template <typename Function>
Function* driver_function(const char* name) {
  void* function = nullptr;
  cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault, nullptr);
  check(function != nullptr, "find the driver's tensor maps");
  return reinterpret_cast<Function*>(function);
}

inline CUtensorMapDataType type_of(cuuint64_t bytes) {
  return bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_BFLOAT16 : CU_TENSOR_MAP_DATA_TYPE_UINT8;
}

template <size_t kRank>
CUtensorMap tiled_map(cuuint64_t bytes, const void* data,
                      const std::array<cuuint64_t, kRank>& sizes,
                      const std::array<cuuint64_t, kRank - 1>& strides,
                      const std::array<cuuint32_t, kRank>& box) {
  static const auto encode =
      driver_function<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled");
  constexpr std::array<cuuint32_t, 5> kEveryElement{1, 1, 1, 1, 1};
  CUtensorMap map;
  check(encode(&map, type_of(bytes), kRank, const_cast<void*>(data), sizes.data(), strides.data(),
               box.data(), kEveryElement.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
               CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
               CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS,
        "describe a matrix");
  return map;
}

/// For `copy_rows`. bytes: of a value.
inline CUtensorMap row_map(cuuint64_t bytes, const void* data, cuuint64_t rows,
                           cuuint64_t columns) {
  return tiled_map<2>(bytes, data, {columns, rows}, {bytes * columns},
                      {cuuint32_t(kDepthBytes / bytes), kTileRows});
}

/// For `copy_tap`. Windows start `padding` pixels before the map, and `stride` apart. Each line,
/// and each copy, has `margin` more of them.
inline CUtensorMap window_map(cuuint64_t bytes, const void* data,
                              const std::array<cuuint64_t, 4>& sizes, int padding,
                              cuuint32_t stride, int margin = 0) {
  static const auto encode =
      driver_function<decltype(cuTensorMapEncodeIm2col)>("cuTensorMapEncodeIm2col");
  const cuuint64_t pixel = sizes[0] * bytes;
  const std::array strides{pixel, pixel * sizes[1], pixel * sizes[1] * sizes[2]};
  const std::array first{-padding, -padding};
  const std::array last{margin - padding, -padding};
  const std::array<cuuint32_t, 4> steps{1, stride, stride, 1};
  CUtensorMap map;
  check(
      encode(&map, type_of(bytes), 4, const_cast<void*>(data), sizes.data(), strides.data(),
             first.data(), last.data(), kDepthBytes / bytes, kTileRows + margin, steps.data(),
             CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
             CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS,
      "describe a map");
  return map;
}

/// For `copy_weights`, which brings `copied` outputs in the order of `reordered`.
inline CUtensorMap weight_map(cuuint64_t bytes, const void* data, cuuint64_t depth, int outputs,
                              int copied) {
  const cuuint64_t row = depth * bytes;
  return tiled_map<5>(bytes, data, {depth, 2, 4, 4, cuuint64_t(outputs / kGroup)},
                      {row, 8 * row, 2 * row, kGroup * row},
                      {cuuint32_t(kDepthBytes / bytes), 2, 4, 4, cuuint32_t(copied / kGroup)});
}

}  // namespace maskwright::kernels::hopper
