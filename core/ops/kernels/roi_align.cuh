#pragma once

#include <maskwright/core/ops/kernels/cuda_support.cuh>
#include <maskwright/core/ops/kernels/roi_align.h>

// What the two kernels for RoIAlign's backward pass share.
namespace maskwright::kernels {

/// One block for each tile. The coarsest level, which is busiest, is first.
struct PyramidTiles {
  static constexpr int kWidth = 8;
  int first[kMaxLevels + 1] = {};  // Tiles of one image.
  int across[kMaxLevels] = {}, height[kMaxLevels] = {};

  PyramidTiles(const Pyramid& pyramid, int (*height_of)(int level)) {
    for (int order = 0; order < pyramid.levels; ++order) {
      const int level = pyramid.levels - 1 - order;
      height[level] = height_of(level);
      across[level] = divide_up(pyramid.width[level], kWidth);
      first[order + 1] =
          first[order] + across[level] * divide_up(pyramid.height[level], height[level]);
    }
  }

  struct Tile {
    int image, level, top, left;
  };

  __device__ Tile tile(const Pyramid& pyramid) const {
    int index = blockIdx.x;
    const int image = peel(index, pyramid.images);
    int order = 0;
    while (index >= first[order + 1]) ++order;
    const int level = pyramid.levels - 1 - order;
    index -= first[order];
    const int left = peel(index, across[level]) * kWidth;
    return {image, level, index * height[level], left};
  }
};

/// How much of bin `bin` comes from each of N pixels from `pixel` on, along one axis.
template <int N>
__device__ Pack<float, N> axis_weights(const WindowSet& set, float start, float step, int bin,
                                       int pixel, int size) {
  const auto last = static_cast<float>(size - 1);
  const float share = __fdividef(1, set.samples);
  float position = start + bin * step + step * share / 2;
  Pack<float, N> weights{};
  for (int i = 0; i < set.samples; ++i, position += step * share) {
    if (!(position >= -set.margin && position <= last + set.margin)) continue;
    const float distance = clamp(position, 0, last) - pixel;
    each_lane<N>([&](int k) { weights[k] += share * fmaxf(0, 1 - fabsf(distance - k)); });
  }
  return weights;
}

/// For 16-bit values whose channels are a multiple of 32.
void pool_backward_by_matrices(const PoolWindowsBackward& kernel, Stream stream);

}  // namespace maskwright::kernels
