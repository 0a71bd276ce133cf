#pragma once

#include <cstring>

#include <maskwright/core/ops/kernels/winograd.h>

// The transforms and the matrix product, on vectors of kWidth channels. All is inlined, so that it
// takes on its caller's instruction set.
#define MASKWRIGHT_ALL _Pragma("GCC unroll 36")

namespace maskwright::kernels::winograd {

template <int kRows, int kColumns>
struct Matrix {
  float at[kRows][kColumns];

  [[nodiscard]] constexpr Matrix<kColumns, kRows> transposed() const {
    Matrix<kColumns, kRows> other{};
    for (int i = 0; i < kRows * kColumns; ++i)
      other.at[i % kColumns][i / kColumns] = at[i / kColumns][i % kColumns];
    return other;
  }
};

// For the points 0, 1, -1, 2, -2 and infinity (Lavin and Gray, 2016).
// clang-format off
inline constexpr Matrix<6, 6> kOfInput{{
    {4, 0, -5, 0, 1, 0}, {0, -4, -4, 1, 1, 0}, {0, 4, -4, -1, 1, 0},
    {0, -2, -1, 2, 1, 0}, {0, 2, -1, -2, 1, 0}, {0, 4, 0, -5, 0, 1}}};
inline constexpr Matrix<6, 3> kOfWeight{{
    {1.F / 4, 0, 0}, {-1.F / 6, -1.F / 6, -1.F / 6}, {-1.F / 6, 1.F / 6, -1.F / 6},
    {1.F / 24, 1.F / 12, 1.F / 6}, {1.F / 24, -1.F / 12, 1.F / 6}, {0, 0, 1}}};
inline constexpr Matrix<4, 6> kToOutput{{
    {1, 1, 1, 1, 1, 0}, {0, 1, -1, 2, -2, 0}, {0, 1, 1, 4, 4, 0}, {0, 1, -1, 8, -8, 1}}};
// clang-format on
inline constexpr auto kOfGradient = kToOutput.transposed();
inline constexpr auto kToWeight = kOfWeight.transposed();
inline constexpr int kPoints = 36;

/// A matrix for each point. The gap between them keeps them in different sets of the cache.
template <int kRows, int kColumns>
struct alignas(64) Planes {
  static constexpr int kStride = kRows * kColumns + 16;
  float values[kPoints * kStride];

  MASKWRIGHT_INLINE float* at(int point, int row, int column) {
    return &values[point * kStride + row * kColumns + column];
  }
};

/// The first pixel of a tile of 4 x 4.
struct Corner {
  int image, y, x;

  MASKWRIGHT_INLINE Corner(const WinogradShape& shape, int tile)
      : image(tile), y(0), x(4 * peel(image, (shape.width + 3) / 4)) {
    y = 4 * peel(image, (shape.height + 3) / 4);
  }

  /// Of the pixel so far from it, or -1 beyond the map.
  [[nodiscard]] MASKWRIGHT_INLINE int64_t index(const WinogradShape& shape, int down,
                                                int right) const {
    const bool inside =
        y + down >= 0 && y + down < shape.height && x + right >= 0 && x + right < shape.width;
    return inside ? (int64_t{image} * shape.height + y + down) * shape.width + x + right : -1;
  }
};

template <int kWidth>
struct Vectors {
  typedef float Vector __attribute__((vector_size(4 * kWidth)));  // NOLINT(modernize-use-using)
  static constexpr int kAcross = kWidth == 16 ? 4 : 2;            // Sums that the registers hold,
  static constexpr int kDown = 6;                                 // along each side.

  static MASKWRIGHT_INLINE void read(Vector& to, const float* from) {
    std::memcpy(&to, from, sizeof to);
  }
  static MASKWRIGHT_INLINE void write(float* to, const Vector& from) {
    std::memcpy(to, &from, sizeof from);
  }

  /// out = m in m', both row-major.
  template <int kOut, int kIn>
  static MASKWRIGHT_INLINE void transform(const Matrix<kOut, kIn>& m, const Vector* in,
                                          Vector* out) {
    Vector half[kIn][kOut];
    MASKWRIGHT_ALL for (int i = 0; i < kIn * kOut; ++i)
        combine<kIn>(m.at[i % kOut], in + i / kOut * kIn, 1, half[i / kOut][i % kOut]);
    MASKWRIGHT_ALL for (int i = 0; i < kOut * kOut; ++i)
        combine<kIn>(m.at[i % kOut], &half[0][i / kOut], kOut, out[i % kOut * kOut + i / kOut]);
  }

  template <int kCount>
  static MASKWRIGHT_INLINE void combine(const float* factors, const Vector* terms, int step,
                                        Vector& sum) {
    bool first = true;
    MASKWRIGHT_ALL for (int k = 0; k < kCount; ++k) {
      if (factors[k] == 0) continue;
      sum = first ? factors[k] * terms[k * step] : sum + factors[k] * terms[k * step];
      first = false;
    }
  }

  /// Transforms kColumns channels of a map around a tile into one row of the planes.
  template <int kSide, int kRows, int kColumns>
  static MASKWRIGHT_INLINE void take_tile(const Matrix<6, kSide>& m, const WinogradShape& shape,
                                          int tile, const float* map, int channels,
                                          Planes<kRows, kColumns>& to, int row) {
    static constexpr float kZeros[kColumns] = {};
    constexpr int kMargin = (kSide - 4) / 2;
    const Corner corner(shape, tile);
    const float* pixels[kSide * kSide];
    MASKWRIGHT_ALL for (int i = 0; i < kSide * kSide; ++i) {
      const int64_t index = corner.index(shape, i / kSide - kMargin, i % kSide - kMargin);
      pixels[i] = index >= 0 ? map + index * channels : kZeros;
    }
    for (int c = 0; c < kColumns; c += kWidth) {
      Vector in[kSide * kSide], out[kPoints];
      MASKWRIGHT_ALL for (int i = 0; i < kSide * kSide; ++i) read(in[i], pixels[i] + c);
      transform(m, in, out);
      MASKWRIGHT_ALL for (int p = 0; p < kPoints; ++p) write(to.at(p, row, c), out[p]);
    }
  }

  /// sums [rows, 64] = or += left [rows, depth], of any strides, by right [depth, 64].
  struct Product {
    const float* left;
    int row_step, depth_step, depth;
    const float* right;
    float* sums;
    bool adds;
  };

  template <int kCount = kDown>
  static MASKWRIGHT_INLINE void multiply(const Product& p, int row, int rows) {
    constexpr int kColumns = WinogradShape::kChannelStep;
    for (; row + kCount <= rows && rows - row != 8 * (kCount == kDown);
         row += kCount) {  // 8 is 4 + 4.
      for (int column = 0; column < kColumns; column += kAcross * kWidth) {
        Vector sums[kCount * kAcross] = {};
        float* first = p.sums + row * kColumns + column;
        if (p.adds) {
          MASKWRIGHT_ALL for (int i = 0; i < kCount * kAcross; ++i)
              read(sums[i], first + i / kAcross * kColumns + i % kAcross * kWidth);
        }
        for (int k = 0; k < p.depth; ++k) {
          Vector right[kAcross];
          MASKWRIGHT_ALL for (int j = 0; j < kAcross; ++j)
              read(right[j], p.right + k * kColumns + column + j * kWidth);
          MASKWRIGHT_ALL for (int i = 0; i < kCount * kAcross; ++i) sums[i] +=
              p.left[(row + i / kAcross) * p.row_step + k * p.depth_step] * right[i % kAcross];
        }
        MASKWRIGHT_ALL for (int i = 0; i < kCount * kAcross; ++i)
            write(first + i / kAcross * kColumns + i % kAcross * kWidth, sums[i]);
      }
    }
    if constexpr (kCount > 1) multiply<(kCount > 4 ? 4 : kCount / 2)>(p, row, rows);
  }
};

}  // namespace maskwright::kernels::winograd
