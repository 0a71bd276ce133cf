#include <algorithm>
#include <span>

#include <maskwright/core/ops/kernels/roi_align.h>
#include <maskwright/core/ops/kernels/skeletons_cpu.h>

namespace maskwright::kernels {
namespace {

MASKWRIGHT_INLINE void scatter(const Pyramid& pyramid, const WindowSet& set, int index,
                               float* map) {
  const int channels = pyramid.channels;
  for (int bin = 0; bin < set.size * set.size; ++bin) {
    const float* gradient =
        static_cast<const float*>(set.pooled) + (set.first_bin(index) + bin) * channels;
    each_tap(pyramid, set, index, bin / set.size, bin % set.size, [&](int offset, float weight) {
      if (weight == 0) return;
      for (int c = 0; c < channels; ++c) map[offset + c] += weight * gradient[c];
    });
  }
}

}  // namespace

// One thread owns each level of each image, so no two write one pixel.
template <>
void run_cpu(const PoolWindowsBackward& kernel) {
  const Pyramid& pyramid = kernel.pyramid;
  each_chunk(int64_t{pyramid.images} * pyramid.levels, [&](int64_t job) {
    int level = static_cast<int>(job);
    const int image = peel(level, pyramid.images);
    auto* map = static_cast<float*>(pyramid.maps[level]);
    std::fill(map + pyramid.offset(level, image, 0, 0),
              map + pyramid.offset(level, image + 1, 0, 0), 0.0F);
    for (const WindowSet& set : std::span(kernel.sets, kernel.set_count)) {
      for (int index = image * set.per_image; index < (image + 1) * set.per_image; ++index) {
        if (set.levels[index] == level)
          scatter(pyramid, set, index, map + pyramid.offset(level, image, 0, 0));
      }
    }
  });
}

}  // namespace maskwright::kernels
