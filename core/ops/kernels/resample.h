#pragma once

#include <cmath>

#include <maskwright/core/ops/kernels/kernel.h>

// Kernels that move pixels. Maps are channels-last.
namespace maskwright::kernels {

/// A map with channels a multiple of kLanes, which is also that many items a pixel.
struct MapShape {
  int height, width, channels;

  struct Place {
    int image, y, x, channel;
  };

  [[nodiscard]] MASKWRIGHT_INLINE Place place(int item) const {
    const int channel = peel(item, channels / kLanes) * kLanes;
    const int x = peel(item, width);
    const int y = peel(item, height);
    return {item, y, x, channel};
  }
  [[nodiscard]] MASKWRIGHT_INLINE bool holds(int y, int x) const {
    return y >= 0 && x >= 0 && y < height && x < width;
  }
  [[nodiscard]] MASKWRIGHT_INLINE int64_t offset(const Place& at, int y, int x) const {
    return ((int64_t{at.image} * height + y) * width + x) * channels + at.channel;
  }
};

struct NormalizePixels {
  static constexpr int kWidth = 16;
  int64_t count;  // Values / kWidth
  Element element;
  int channels;  // At most 3.
  float mean[3], factor[3];
  const uint8_t* pixels;
  void* output;

  template <typename T>
  MASKWRIGHT_INLINE void item(int i) const {
    auto values = load<uint8_t, kWidth>(pixels, int64_t{i} * kWidth);
    const float means[] = {mean[0], mean[1], mean[2]};
    const float factors[] = {factor[0], factor[1], factor[2]};
    int c = i % channels * kWidth % channels;
    each_lane<kWidth>([&](int lane) {
      // Threads that index a kernel's arguments differently would take turns.
      const auto own = [c](const float* all) { return c == 0 ? all[0] : c == 1 ? all[1] : all[2]; };
      values[lane] = (values[lane] - own(means)) * own(factors);
      c = c + 1 < channels ? c + 1 : 0;
    });
    store<T>(output, int64_t{i} * kWidth, values);
  }
};

/// Turns each 2 x 2 pixels of up to 4 channels into one of 16, after 2 cells of zeros on each axis.
struct SpaceToDepth {
  int64_t count;  // Items of `to`.
  Element element;
  MapShape from, to;
  const void* input;
  void* output;

  template <typename T>
  MASKWRIGHT_INLINE void item(int i) const {
    const auto at = to.place(i);
    Lanes values{};
    each_lane([&](int lane) {
      const int y = 2 * (at.y - 2) + at.channel / kLanes;
      const int x = 2 * (at.x - 2) + lane / 4;
      if (lane % 4 < from.channels && from.holds(y, x)) {
        values[lane] = load<T, 1>(input, from.offset({at.image, 0, 0, lane % 4}, y, x))[0];
      }
    });
    store<T>(output, int64_t{i} * kLanes, values);
  }
};

struct PoolShape {
  MapShape from, to;
  int kernel, stride, padding;
};

using Choices = Pack<uint8_t, kLanes>;  // Which pixel of its window each channel took.

struct MaxPool {
  int64_t count;  // Items of the output.
  Element element;
  PoolShape shape;
  const void* input;
  void* output;
  Choices* choices;  // May be null.

  template <typename T>
  MASKWRIGHT_INLINE void item(int i) const {
    const auto at = shape.to.place(i);
    Lanes best;
    Pack<int, kLanes> chosen{};
    each_lane([&](int lane) { best[lane] = -INFINITY; });
    for (int row = 0; row < shape.kernel; ++row) {
      for (int column = 0; column < shape.kernel; ++column) {
        const int y = at.y * shape.stride - shape.padding + row;
        const int x = at.x * shape.stride - shape.padding + column;
        if (!shape.from.holds(y, x)) continue;
        const Lanes values = load<T>(input, shape.from.offset(at, y, x));
        each_lane([&](int lane) {
          if (values[lane] > best[lane]) {
            best[lane] = values[lane];
            chosen[lane] = row * shape.kernel + column;
          }
        });
      }
    }
    store<T>(output, int64_t{i} * kLanes, best);
    if (choices == nullptr) return;
    Choices packed;
    each_lane([&](int lane) { packed[lane] = static_cast<uint8_t>(chosen[lane]); });
    choices[i] = packed;
  }
};

struct MaxPoolBackward {
  int64_t count;  // Items of the input.
  Element element;
  PoolShape shape;
  const void* gradient;
  const Choices* choices;
  void* input_gradient;

  template <typename T>
  MASKWRIGHT_INLINE void item(int i) const {
    const auto at = shape.from.place(i);
    const int top = at.y + shape.padding;
    const int left = at.x + shape.padding;
    Lanes sum{};
    for (int y = top / shape.stride; top - y * shape.stride < shape.kernel; --y) {
      for (int x = left / shape.stride; left - x * shape.stride < shape.kernel; --x) {
        if (!shape.to.holds(y, x)) continue;
        const int own = (top - y * shape.stride) * shape.kernel + left - x * shape.stride;
        const int64_t offset = shape.to.offset(at, y, x);
        const Choices chosen = choices[offset / kLanes];
        const Lanes values = load<T>(gradient, offset);
        each_lane([&](int lane) { sum[lane] += chosen[lane] == own ? values[lane] : 0.0F; });
      }
    }
    store<T>(input_gradient, int64_t{i} * kLanes, sum);
  }
};

/// Nearest-neighbour upsampling or, `backward`, its gradient.
struct Upsample {
  int64_t count;  // Items of the small map.
  Element element;
  MapShape small, large;
  int factor;
  bool backward;
  void* small_map;
  void* large_map;

  template <typename T>
  MASKWRIGHT_INLINE void item(int i) const {
    const auto at = small.place(i);
    Lanes values = backward ? Lanes{} : load<T>(small_map, int64_t{i} * kLanes);
    for (int y = at.y * factor; y < (at.y + 1) * factor; ++y) {
      for (int x = at.x * factor; x < (at.x + 1) * factor; ++x) {
        if (backward) {
          const Lanes part = load<T>(large_map, large.offset(at, y, x));
          each_lane([&](int lane) { values[lane] += part[lane]; });
        } else {
          store<T>(large_map, large.offset(at, y, x), values);
        }
      }
    }
    if (backward) store<T>(small_map, int64_t{i} * kLanes, values);
  }
};

}  // namespace maskwright::kernels
