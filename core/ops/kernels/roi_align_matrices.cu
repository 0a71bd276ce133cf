// The gradient of a tile of 8 x 8 pixels as a matrix product: the weights that its pixels have in
// every bin that touches it, by those bins' gradients. Each warp takes 32 channels.
#include <cub/block/block_scan.cuh>

#include <maskwright/core/ops/kernels/matrix.cuh>
#include <maskwright/core/ops/kernels/roi_align.cuh>

namespace maskwright::kernels {
namespace {

constexpr int kSide = PyramidTiles::kWidth;
constexpr int kThreads = 256;  // Also the channels of a block, and the bins of a round.
constexpr int kSlotsAThread = 4;
constexpr int kSlots = kSlotsAThread * kThreads;
constexpr int kStep = 16;  // Bins.
constexpr int kStepsInFlight = 2;

using Scan = cub::BlockScan<int, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;
using Tile = PyramidTiles::Tile;

template <typename T>
struct Shared {
  int ends[kSlots];  // Of each slot's bins, among all that touch the tile.
  Window windows[kSlots];
  alignas(16) const T* bins[kThreads];  // Null after the last.
  alignas(
      16) T weights[2][kSide][kThreads + kStep];  // Along y and x. The padding spreads the banks.
  Scan::TempStorage scan;
};

/// The slots of an image are numbered through all sets. `set` is -1 after the last.
struct Slot {
  int set, index;
};

__device__ Slot find_slot(const PoolWindowsBackward& kernel, int image, int number) {
  for (int s = 0; s < kernel.set_count; number -= kernel.sets[s++].per_image) {
    if (number < kernel.sets[s].per_image) return {s, image * kernel.sets[s].per_image + number};
  }
  return {-1, 0};
}

/// The bins along an axis that may touch a tile.
struct Span {
  int first, count;

  __device__ Span(float start, float step, int bins, int pixel) {
    const float inverse = __fdividef(1, fmaxf(step, 1e-6F));
    const auto bin_at = [&](int edge) { return floorf(product(edge - start, inverse)); };
    first = static_cast<int>(clamp(bin_at(pixel - 1), 0, bins));
    count = max(static_cast<int>(clamp(bin_at(pixel + kSide), -1, bins - 1)) + 1 - first, 0);
  }
};

/// Returns the number of bins that the slots from `base` on have on the tile.
template <typename T>
__device__ int count_bins(const PoolWindowsBackward& kernel, const Tile& tile, int base,
                          Shared<T>& shared) {
  int counts[kSlotsAThread];
  int levels[kSlotsAThread];
  Window windows[kSlotsAThread];
  const int own = kSlotsAThread * threadIdx.x;
  each_lane<kSlotsAThread>([&](int i) {
    const Slot slot = find_slot(kernel, tile.image, base + own + i);
    const WindowSet& set = kernel.sets[max(slot.set, 0)];
    counts[i] = set.size;
    levels[i] = slot.set < 0 ? -1 : set.levels[slot.index];
    windows[i] = slot.set < 0 ? Window{} : set.windows[slot.index];
  });
  each_lane<kSlotsAThread>([&](int i) {
    const Window& w = windows[i];
    counts[i] = levels[i] != tile.level ? 0
                                        : Span(w.y, w.bin_height, counts[i], tile.top).count *
                                              Span(w.x, w.bin_width, counts[i], tile.left).count;
    if (counts[i] > 0) shared.windows[own + i] = w;
  });
  int total = 0;
  Scan(shared.scan).InclusiveSum(counts, counts, total);
  each_lane<kSlotsAThread>([&](int i) { shared.ends[own + i] = counts[i]; });
  __syncthreads();
  return total;
}

/// Puts one of those bins in this thread's place of the round.
template <typename T>
__device__ void weigh_bin(const PoolWindowsBackward& kernel, const Tile& tile, int base, int bin,
                          Shared<T>& shared) {
  int own = 0;
  for (int step = kSlots / 2; step > 0; step /= 2)
    own += shared.ends[own + step - 1] <= bin ? step : 0;
  if (own > 0) bin -= shared.ends[own - 1];
  const Slot slot = find_slot(kernel, tile.image, base + own);
  const WindowSet& set = kernel.sets[slot.set];
  const Pyramid& pyramid = kernel.pyramid;
  const int64_t first_bin = set.first_bin(slot.index);
  const Window w = shared.windows[own];
  const Span columns(w.x, w.bin_width, set.size, tile.left);
  const int column = columns.first + peel(bin, columns.count);
  const int row = Span(w.y, w.bin_height, set.size, tile.top).first + bin;
  const auto down =
      axis_weights<kSide>(set, w.y, w.bin_height, row, tile.top, pyramid.height[tile.level]);
  const auto across =
      axis_weights<kSide>(set, w.x, w.bin_width, column, tile.left, pyramid.width[tile.level]);
  each_lane<kSide>([&](int i) {
    shared.weights[0][i][threadIdx.x] = static_cast<T>(down[i]);
    shared.weights[1][i][threadIdx.x] = static_cast<T>(across[i]);
  });
  shared.bins[threadIdx.x] =
      static_cast<const T*>(set.pooled) + (first_bin + row * set.size + column) * pyramid.channels;
}

// Thread 4 g + t reads channels 4 g to 4 g + 3 of bins 4 t to 4 t + 3, one channel for each
// product. So it ends with channels 8 t to 8 t + 7 of column g.
template <typename T>
__device__ void add_bins(const Shared<T>& shared, int count, int channel,
                         float (&sums)[kSide / 2][4][4]) {
  const int g = threadIdx.x % 32 / 4;
  for (int first = threadIdx.x % 4 * 4; first / kStep * kStep < count;
       first += kStepsInFlight * kStep) {
    uint2 values[kStepsInFlight][4];
    each_lane<4 * kStepsInFlight>([&](int i) {
      const T* bin = shared.bins[first + i / 4 * kStep + i % 4];
      values[i / 4][i % 4] =
          bin != nullptr ? __ldg(reinterpret_cast<const uint2*>(bin + channel) + g) : uint2{};
    });
    each_lane<kStepsInFlight>([&](int step) {
      const auto weights = [&](int axis, int pixel) {
        return *reinterpret_cast<const Pack<Pair<T>, 2>*>(
            &shared.weights[axis][pixel][first + step * kStep]);
      };
      uint32_t right[4][2];
      each_lane([&](int i) {
        const int j = i / 2;
        const uint2* two = &values[step][i % 2 * 2];
        right[j][i % 2] = __byte_perm(j < 2 ? two[0].x : two[0].y, j < 2 ? two[1].x : two[1].y,
                                      j % 2 == 0 ? 0x5410 : 0x7632);
      });
      const auto across = weights(1, g);
      each_lane<kSide / 2>([&](int pair) {
        uint32_t left[4];
        each_lane<4>([&](int i) {
          left[i] = bits_as<uint32_t>(__hmul2(weights(0, 2 * pair + i % 2)[i / 2], across[i / 2]));
        });
        each_lane<4>([&](int j) { multiply_add<T>(sums[pair][j], left, right[j]); });
      });
    });
  }
}

template <typename T>
__global__ void __launch_bounds__(kThreads, 2)
    pool_backward_tiles(const __grid_constant__ PoolWindowsBackward kernel,
                        const __grid_constant__ PyramidTiles tiles) {
#if __CUDA_ARCH__ >= 800
  __shared__ Shared<T> shared;
  const Pyramid& pyramid = kernel.pyramid;
  const Tile tile = tiles.tile(pyramid);
  const int channel = blockIdx.y * kThreads + threadIdx.x / 32 * 32;
  float sums[kSide / 2][4][4] = {};
  for (int base = 0; find_slot(kernel, tile.image, base).set >= 0; base += kSlots) {
    const int total = count_bins(kernel, tile, base, shared);
    for (int done = 0; done < total; done += kThreads) {
      if (done + threadIdx.x < total) {
        weigh_bin(kernel, tile, base, done + threadIdx.x, shared);
      } else {
        shared.bins[threadIdx.x] = nullptr;
        each_lane<2 * kSide>(
            [&](int i) { shared.weights[i % 2][i / 2][threadIdx.x] = static_cast<T>(0.0F); });
      }
      __syncthreads();
      if (channel < pyramid.channels) add_bins(shared, min(total - done, kThreads), channel, sums);
      __syncthreads();
    }
  }
  const int x = tile.left + threadIdx.x % 32 / 4;
  if (channel >= pyramid.channels || x >= pyramid.width[tile.level]) return;
  each_lane<kSide>([&](int y) {
    if (tile.top + y >= pyramid.height[tile.level]) return;
    Lanes values;
    each_lane([&](int lane) { values[lane] = sums[y / 2][lane % 4][y % 2 * 2 + lane / 4]; });
    store<T>(pyramid.maps[tile.level],
             pyramid.offset(tile.level, tile.image, tile.top + y, x) + channel +
                 threadIdx.x % 4 * kLanes,
             values);
  });
#endif
}

}  // namespace

void pool_backward_by_matrices(const PoolWindowsBackward& kernel, Stream stream) {
  const Pyramid& pyramid = kernel.pyramid;
  const PyramidTiles tiles(pyramid, [](int /*level*/) { return kSide; });
  const dim3 grid(tiles.first[pyramid.levels] * pyramid.images,
                  divide_up(pyramid.channels, kThreads));
  with_short_type(kernel.element, [&](auto type) {
    start(pool_backward_tiles<decltype(type)>, grid, kThreads, 0, stream, kernel, tiles);
  });
}

}  // namespace maskwright::kernels
