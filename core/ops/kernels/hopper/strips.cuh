#pragma once

#include <maskwright/core/ops/kernels/hopper/tiling.cuh>

// A 3 x 3 layer of 64 channels to 64 would wait for its operands. So its weights stay in shared
// memory, and one strip of pixels serves a row of three taps. For that, tiles are cut from a grid
// that has the two pixels of padding in each line.
namespace maskwright::kernels::hopper {

inline constexpr int kStripMargin = 2;
inline constexpr int kStripChannels = TiledConvolution::kOutputStep;
inline constexpr int kTapBytes = kStripChannels * kDepthBytes;

inline bool takes_strips(const TiledConvolution& job) {
  const TiledConvolution::Product& first = job.first;
  return job.operand == Operand::kBFloat16 && first.side == 3 && first.stride == 1 &&
         first.inputs == kStripChannels && job.outputs == kStripChannels &&
         job.second.inputs == 0 && !job.spreads && !job.coarse_residual && job.moments == nullptr;
}

template <typename Tiling>
__device__ void copy_strips(Tiling& tiling, const Maps& maps, const Tile& tile, bool first_tile) {
  int image = tile.row;
  const int x = peel(image, tiling.layout.width) - 1;
  const int y = peel(image, tiling.layout.height) - 1;
  for (int dy = 0; dy < 3; ++dy, tiling.advance()) {
    const int taps = first_tile ? 3 : 0;
    const uint32_t barrier =
        tiling.claim((kTileRows + kStripMargin) * kDepthBytes + taps * kTapBytes);
    copy_tap(tiling.current(), maps.pixels[0], barrier, 0, x, y, image, 0, dy);
    for (int tap = 3 * dy; tap < 3 * dy + taps; ++tap)
      copy_weights<1>(tiling.ring + tiling.layout.held_at + tap * kTapBytes, maps.weights[0],
                      barrier, tap * kStripChannels, 0);
  }
}

/// left: the strip of row `dy`. The swizzle follows the address, so a matrix may start at any
/// pixel.
template <typename Tiling>
__device__ void multiply_strip(const Tiling& tiling, uint64_t left, int dy,
                               float (&sums)[kStripChannels / 2]) {
  const uint64_t right = matrix_at(tiling.ring + tiling.layout.held_at + 3 * dy * kTapBytes);
  each_lane<12>([&](int i) {
    multiply<Operand::kBFloat16>(sums, left + i / 4 * (kDepthBytes >> 4) + i % 4 * 2,
                                 right + i / 4 * (kTapBytes >> 4) + i % 4 * 2, dy + i);
  });
}

}  // namespace maskwright::kernels::hopper
