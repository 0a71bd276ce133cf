#pragma once

#include <cmath>

#include <maskwright/core/ops/kernels/kernel.h>

namespace maskwright::kernels {

/// The score of an empty slot.
inline constexpr float kEmpty = -INFINITY;

inline constexpr int kMaxLevels = 8;

/// A product that is never fused into a sum, so that an IoU is the same in every kernel and twin.
MASKWRIGHT_INLINE float product(float a, float b) {
#ifdef __CUDA_ARCH__
  return __fmul_rn(a, b);
#else
  return a * b;
#endif
}

struct alignas(16) Box {
  float x1, y1, x2, y2;

  [[nodiscard]] MASKWRIGHT_INLINE float width() const { return x2 - x1; }
  [[nodiscard]] MASKWRIGHT_INLINE float height() const { return y2 - y1; }
  [[nodiscard]] MASKWRIGHT_INLINE float area() const { return product(width(), height()); }
  [[nodiscard]] MASKWRIGHT_INLINE bool empty() const { return !(x2 > x1 && y2 > y1); }
};

struct alignas(16) Deltas {
  float x, y, width, height;
};

MASKWRIGHT_INLINE float intersection(const Box& a, const Box& b) {
  const float width = fminf(a.x2, b.x2) - fmaxf(a.x1, b.x1);
  const float height = fminf(a.y2, b.y2) - fmaxf(a.y1, b.y1);
  return width > 0 && height > 0 ? product(width, height) : 0.0F;
}

MASKWRIGHT_INLINE float iou(const Box& a, const Box& b) {
  const float shared = intersection(a, b);
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0.0F;
}

MASKWRIGHT_INLINE float clamp(float value, float low, float high) {
  return fminf(fmaxf(value, low), high);
}

}  // namespace maskwright::kernels
