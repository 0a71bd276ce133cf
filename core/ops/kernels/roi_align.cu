#include <maskwright/core/ops/kernels/roi_align.cuh>

// The backward pass gathers instead of scattering: a block lists the windows that touch its tile of
// the map, and a warp sums what they owe a pixel. Each pixel is written once, in its own type, so
// there are no atomics, no zero fill and no fp32 copy, and the result is the same every time.
namespace maskwright::kernels {
namespace {

constexpr int kWarps = PyramidTiles::kWidth;
constexpr int kThreads = 32 * kWarps;

// Fine levels have many pixels with little to do, so there one list serves more of them.
int tile_height(int level) { return level < 3 ? 8 >> level : 1; }

// Half of the warp weighs 16 rows of bins and the other half 16 columns; then all lanes, each with
// its own channels, add up the bins where both weights count.
template <typename T, int N>
__device__ void gather(const Pyramid& pyramid, const WindowSet& set, const Window& window,
                       int index, int level, int y, int x, int channel, Pack<float, N>& sum) {
  const int lane = threadIdx.x % 32;
  const bool columns = lane >= 16;
  const float start = columns ? window.x : window.y;
  const float step = columns ? window.bin_width : window.bin_height;
  const int pixel = columns ? x : y;
  const int size = columns ? pyramid.width[level] : pyramid.height[level];
  const float inverse = __fdividef(1, fmaxf(step, 1e-6F));
  const int low = static_cast<int>(clamp(floorf((pixel - 1 - start) * inverse), 0, set.size));
  const int high = static_cast<int>(clamp(floorf((pixel + 1 - start) * inverse), -1, set.size - 1));
  const int first_row = __shfl_sync(kWholeWarp, low, 0);
  const int last_row = __shfl_sync(kWholeWarp, high, 0);
  const int first_column = __shfl_sync(kWholeWarp, low, 16);
  const int last_column = __shfl_sync(kWholeWarp, high, 16);
  const T* bins =
      static_cast<const T*>(set.pooled) + set.first_bin(index) * pyramid.channels + channel;

  for (int row = first_row; row <= last_row; row += 16) {
    for (int column = first_column; column <= last_column; column += 16) {
      const int bin = (columns ? column : row) + lane % 16;
      const float weight = bin <= high ? axis_weights<1>(set, start, step, bin, pixel, size)[0] : 0;
      const unsigned counted = __ballot_sync(kWholeWarp, weight > 0);
      for (unsigned rows = counted & 0xffffU; rows != 0; rows &= rows - 1) {
        const int i = __ffs(rows) - 1;
        const float row_weight = __shfl_sync(kWholeWarp, weight, i);
        for (unsigned rest = counted >> 16; rest != 0; rest &= rest - 1) {
          const int j = __ffs(rest) - 1;
          const float both = row_weight * __shfl_sync(kWholeWarp, weight, 16 + j);
          const auto values =
              load<T, N>(bins, ((row + i) * set.size + column + j) * pyramid.channels);
          each_lane<N>([&](int k) { sum[k] += both * values[k]; });
        }
      }
    }
  }
}

__device__ bool touches(const Window& window, int size, int top, int left, int height, int width) {
  return window.y <= top + height && window.y + size * window.bin_height >= top - 1 &&
         window.x <= left + width && window.x + size * window.bin_width >= left - 1;
}

/// Sets a bit for each window of the image that touches the tile; each set starts a new word.
__device__ void list_windows(const PoolWindowsBackward& kernel, int image, int level, int top,
                             int left, int height, unsigned* touching) {
  for (int s = 0; s < kernel.set_count; ++s) {
    const WindowSet& set = kernel.sets[s];
    const int words = divide_up(set.per_image, 32);
    for (int slot = threadIdx.x; slot < 32 * words; slot += kThreads) {
      const int index = image * set.per_image + min(slot, set.per_image - 1);
      const Window window = set.windows[index];
      const bool hit = slot < set.per_image && set.levels[index] == level &&
                       touches(window, set.size, top, left, height, kWarps);
      const unsigned bits = __ballot_sync(kWholeWarp, hit);
      if (slot % 32 == 0) touching[slot / 32] = bits;
    }
    touching += words;
  }
}

template <typename T, int N>
__device__ Pack<float, N> sum_pixel(const PoolWindowsBackward& kernel, const unsigned* touching,
                                    int image, int level, int y, int x, int channel) {
  const int lane = threadIdx.x % 32;
  Pack<float, N> sum{};
  for (int s = 0; s < kernel.set_count; ++s) {
    const WindowSet& set = kernel.sets[s];
    const int words = divide_up(set.per_image, 32);
    for (int base = 0; base < words; base += 32) {
      const unsigned own = base + lane < words ? touching[base + lane] : 0;
      for (unsigned used = __ballot_sync(kWholeWarp, own != 0); used != 0; used &= used - 1) {
        // Each lane tests one window of this word against the pixel itself.
        const int word = __ffs(used) - 1;
        const int first = image * set.per_image + 32 * (base + word);
        const bool listed = (__shfl_sync(kWholeWarp, own, word) >> lane & 1) != 0;
        const bool hit = listed && touches(set.windows[first + lane], set.size, y, x, 1, 1);
        for (unsigned bits = __ballot_sync(kWholeWarp, hit); bits != 0; bits &= bits - 1) {
          const int index = first + __ffs(bits) - 1;
          gather<T, N>(kernel.pyramid, set, set.windows[index], index, level, y, x, channel, sum);
        }
      }
    }
    touching += words;
  }
  return sum;
}

template <typename T, int N>
__global__ void __launch_bounds__(kThreads)
    pool_backward(const __grid_constant__ PoolWindowsBackward kernel,
                  const __grid_constant__ PyramidTiles tiling) {
  extern __shared__ unsigned touching[];
  const Pyramid& pyramid = kernel.pyramid;
  const auto [image, level, top, left] = tiling.tile(pyramid);
  list_windows(kernel, image, level, top, left, tiling.height[level], touching);
  __syncthreads();

  const int x = left + threadIdx.x / 32;
  if (x >= pyramid.width[level]) return;
  const int channel = (blockIdx.y * 32 + threadIdx.x % 32) * N;
  const bool has_channel = channel < pyramid.channels;
  for (int y = top; y < min(top + tiling.height[level], pyramid.height[level]); ++y) {
    const auto sum =
        sum_pixel<T, N>(kernel, touching, image, level, y, x, has_channel ? channel : 0);
    if (has_channel)
      store<T>(pyramid.maps[level], pyramid.offset(level, image, y, x) + channel, sum);
  }
}

template <typename T, int N>
void run_typed(const PoolWindowsBackward& kernel, Stream stream) {
  const Pyramid& pyramid = kernel.pyramid;
  const PyramidTiles tiling(pyramid, tile_height);
  size_t words = 0;
  for (int s = 0; s < kernel.set_count; ++s) words += divide_up(kernel.sets[s].per_image, 32);
  const dim3 grid(tiling.first[pyramid.levels] * pyramid.images,
                  divide_up(pyramid.channels, 32 * N));
  start(pool_backward<T, N>, grid, kThreads, words * sizeof(unsigned), stream, kernel, tiling);
}

}  // namespace

template <>
void run_cuda(const PoolWindowsBackward& kernel, Stream stream) {
  if (kernel.matrices && kernel.element != Element::kFloat32 && kernel.pyramid.channels % 32 == 0)
    return pool_backward_by_matrices(kernel, stream);
  with_type(kernel.element, [&](auto type) {
    if (kernel.pyramid.channels % kLanes == 0) {
      run_typed<decltype(type), kLanes>(kernel, stream);
    } else {
      run_typed<decltype(type), 1>(kernel, stream);
    }
  });
}

}  // namespace maskwright::kernels
