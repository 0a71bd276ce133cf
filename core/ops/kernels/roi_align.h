#pragma once

#include <maskwright/core/ops/kernels/proposals.h>

namespace maskwright::kernels {

/// Channels-last maps [N, height, width, channels].
struct Pyramid {
  int images = 0;
  int channels = 0;
  int levels = 0;
  int height[kMaxLevels] = {};
  int width[kMaxLevels] = {};
  void* maps[kMaxLevels] = {};

  [[nodiscard]] MASKWRIGHT_INLINE int64_t offset(int level, int image, int y, int x) const {
    return ((int64_t{image} * height[level] + y) * width[level] + x) * channels;
  }
};

/// A grid of bins on a map, whose pixel i is centred at i.
struct alignas(16) Window {
  float x, y, bin_width, bin_height;
};

/// Windows that are pooled alike.
struct WindowSet {
  int per_image = 0;
  int size = 0;     // Bins along a side.
  int samples = 0;  // Along a side of a bin.
  // Samples up to this far beyond a map's outer pixels take their value, and are zero further out.
  float margin = 0;
  const int32_t* levels = nullptr;  // -1 for an empty slot.
  const Window* windows = nullptr;
  void* pooled = nullptr;         // [N * per_image, size, size, channels], or its gradient.
  const int64_t* rows = nullptr;  // Each slot's row of `pooled`; null keeps their order.

  /// Where a slot's bins start in `pooled`.
  [[nodiscard]] MASKWRIGHT_INLINE int64_t first_bin(int index) const {
    return (rows != nullptr ? rows[index] : index) * size * size;
  }
};

/// The two pixels that a sample lies between, along one axis.
struct Taps {
  int pixel[2];
  float weight[2];
};

MASKWRIGHT_INLINE Taps find_taps(float position, int size, float margin) {
  const auto last = static_cast<float>(size - 1);
  if (!(position >= -margin && position <= last + margin)) return {{0, 0}, {0, 0}};
  position = clamp(position, 0, last);
  const int low = static_cast<int>(position);
  const float fraction = position - static_cast<float>(low);
  return {{low, low + 1 < size ? low + 1 : low}, {1 - fraction, fraction}};
}

/// Calls `visit(offset in the image's map, weight)` for each pixel that a bin reads.
template <typename Visit>
MASKWRIGHT_INLINE void each_tap(const Pyramid& pyramid, const WindowSet& set, int index, int row,
                                int column, Visit visit) {
  const int level = set.levels[index];
  const Window window = set.windows[index];
  const int width = pyramid.width[level];
  const float share = 1.0F / static_cast<float>(set.samples);
  const auto taps = [&](float start, float step, int bin, int sample, int size) {
    return find_taps(
        start + (static_cast<float>(bin) + (static_cast<float>(sample) + 0.5F) * share) * step,
        size, set.margin);
  };
  const auto down = [&](int sample) {
    return taps(window.y, window.bin_height, row, sample, pyramid.height[level]);
  };
  const auto across = [&](int sample) {
    return taps(window.x, window.bin_width, column, sample, width);
  };
  const auto visit_two = [&](int y, float weight, const Taps& xs) {
    each_lane<2>([&](int k) {
      visit(y * width * pyramid.channels + xs.pixel[k] * pyramid.channels,
            share * share * weight * xs.weight[k]);
    });
  };
  if (set.samples != 2) {
    for (int i = 0; i < set.samples; ++i) {
      const Taps ys = down(i);
      for (int j = 0; j < set.samples; ++j)
        each_lane<2>([&](int k) { visit_two(ys.pixel[k], ys.weight[k], across(j)); });
    }
    return;
  }
  // The usual number is unrolled, so that reads start together. Its samples often share a row.
  Taps ys[2] = {down(0), down(1)};
  const Taps xs[2] = {across(0), across(1)};
  each_lane<4>([&](int i) {
    if (ys[1].pixel[i / 2] != ys[0].pixel[i % 2]) return;
    ys[0].weight[i % 2] += ys[1].weight[i / 2];
    ys[1].weight[i / 2] = 0;
  });
  each_lane<4>([&](int i) {
    const float weight = ys[i / 2].weight[i % 2];
    if (i >= 2 && weight == 0) return;
    each_lane<2>([&](int j) { visit_two(ys[i / 2].pixel[i % 2], weight, xs[j]); });
  });
}

struct BoxWindows {
  int64_t count;
  const Box* boxes;
  int size, min_level, level_count;
  bool aligned;
  int32_t* levels;
  Window* windows;

  MASKWRIGHT_INLINE void item(int i) const {
    const Box box = boxes[i];
    const float ideal = floorf(4 + log2f(sqrtf(box.area()) / 224) + 1e-6F);
    const int level = static_cast<int>(
        clamp(ideal - static_cast<float>(min_level), 0, static_cast<float>(level_count - 1)));
    const float scale = 1.0F / static_cast<float>(1 << (min_level + level));
    const float shift = aligned ? 0.5F : 0.0F;
    const float least = aligned ? 0.0F : 1.0F;
    levels[i] = box.empty() ? -1 : level;
    windows[i] = {box.x1 * scale - shift, box.y1 * scale - shift,
                  fmaxf(box.width() * scale, least) / static_cast<float>(size),
                  fmaxf(box.height() * scale, least) / static_cast<float>(size)};
  }
};

/// Windows whose bins are the pixels around each anchor's cell.
struct AnchorWindows {
  int64_t count;
  const int64_t* anchors;  // -1 for an empty slot.
  AnchorGrid grid;
  int size;
  int32_t* levels;
  Window* windows;

  MASKWRIGHT_INLINE void item(int i) const {
    const auto place = grid.place(anchors[i] < 0 ? 0 : static_cast<int>(anchors[i]));
    const float half = static_cast<float>(size) / 2;
    levels[i] = anchors[i] < 0 ? -1 : place.level;
    windows[i] = {static_cast<float>(place.x) - half, static_cast<float>(place.y) - half, 1, 1};
  }
};

/// An item takes N channels in each of kParts equal parts of them, which share the work on taps.
template <int N, int kParts = 1>
struct PoolWindows {
  int64_t count;  // Windows * size * size * channels / N / kParts
  Element element;
  Pyramid pyramid;
  WindowSet set;
  int64_t bins;  // That `set.pooled` has room for; later ones are left out.

  template <typename T>
  MASKWRIGHT_INLINE void item(int i) const {
    int index = i;
    const int stride = pyramid.channels / kParts;
    const int channel = peel(index, stride / N) * N;
    const int column = peel(index, set.size);
    const int row = peel(index, set.size);
    const int64_t bin = set.first_bin(index) + (row * set.size + column);
    if (bin >= bins) return;
    Pack<float, N> sums[kParts] = {};
    if (const int level = set.levels[index]; level >= 0) {
      const T* map = static_cast<const T*>(pyramid.maps[level]) +
                     pyramid.offset(level, index / set.per_image, 0, 0) + channel;
      each_tap(pyramid, set, index, row, column, [&](int offset, float weight) {
        each_lane<kParts>([&](int part) {
          const auto values = load<T, N>(map + part * stride, offset);
          each_lane<N>([&](int lane) { sums[part][lane] += weight * values[lane]; });
        });
      });
    }
    each_lane<kParts>([&](int part) {
      store<T>(set.pooled, bin * pyramid.channels + channel + part * stride, sums[part]);
    });
  }
};

using PoolWindowsTwice = PoolWindows<kLanes, 2>;

inline constexpr int kMaxWindowSets = 4;

/// Writes every pixel of the pyramid's gradient, from the gradients of all sets.
struct PoolWindowsBackward {
  Element element = Element::kFloat32;
  Pyramid pyramid;
  int set_count = 0;
  WindowSet sets[kMaxWindowSets];
  bool matrices = false;  // Whether Ampere's matrix instructions may be used.
};

template <>
void run_cpu(const PoolWindowsBackward& kernel);
template <>
void run_cuda(const PoolWindowsBackward& kernel, Stream stream);

}  // namespace maskwright::kernels
