#pragma once

#include <type_traits>

#include <maskwright/core/ops/kernels/cuda_support.cuh>

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
#pragma nv_diag_suppress declared_but_not_referenced  // There, the kernels that use this are empty.
#endif

// A warp's matrix product of 16-bit values, from Ampere on. Thread 4 g + t has the pairs
//   left  [16, 16]: (g, 2t), (g + 8, 2t), (g, 2t + 8), (g + 8, 2t + 8)
//   right [16, 8]:  (2t, g), (2t + 8, g)
//   sums  [16, 8]:  (g, 2t), (g + 8, 2t)
namespace maskwright::kernels {

template <typename T>
using Pair = std::conditional_t<std::is_same_v<T, __half>, __half2, __nv_bfloat162>;

template <typename To, typename From>
__device__ inline To bits_as(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  return *reinterpret_cast<const To*>(&from);
}

template <typename T>
__device__ inline Pair<T> pair_of(float first, float second) {
  if constexpr (std::is_same_v<T, __half>) {
    return __floats2half2_rn(first, second);
  } else {
    return __floats2bfloat162_rn(first, second);
  }
}

template <typename T>
__device__ inline void multiply_add(float (&sums)[4], const uint32_t (&left)[4],
                                    const uint32_t (&right)[2]) {
#if __CUDA_ARCH__ >= 800
#define MASKWRIGHT_MMA(type)                                       \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type       \
      ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) \
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]))
  if constexpr (std::is_same_v<T, __half>) {
    MASKWRIGHT_MMA("f16");
  } else {
    MASKWRIGHT_MMA("bf16");
  }
#undef MASKWRIGHT_MMA
#else
  __trap();
#endif
}

/// Calls `body` with a value of the element's type, which has 16 bits.
template <typename Body>
void with_short_type(Element element, Body body) {
  element == Element::kFloat16 ? body(__half{}) : body(__nv_bfloat16{});
}

}  // namespace maskwright::kernels
