// A warp holds the weights of 32 outputs in its registers, and walks down a strip of 16 pixels. A
// row of a window is 21 values in a row, so the tensor cores take the image as it lies in memory.
#include <algorithm>

#include <maskwright/core/ops/kernels/matrix.cuh>
#include <maskwright/core/ops/kernels/stem.h>

namespace maskwright::kernels {
namespace {

constexpr int kWarps = 4;
constexpr int kBlocksAProcessor = 2;
constexpr int kSide = 7;
constexpr int kRowValues = 3 * kSide;
constexpr int kPieces = 3;  // Of eight values. A row starts one value early, to be aligned.
constexpr int kSteps = (kSide * kPieces + 1) / 2;
constexpr int kTurns = 8;  // Of a strip. Each makes two rows, or one pooled row.
constexpr int kHeldRows = kSide + 2;
constexpr int kNewRows = 4;

struct Strips {
  int across, down, count;
};

/// A thread's share of one row of the image, for its two pixels.
using Row = uint32_t[kPieces][2];

template <typename T>
struct Filters {
  uint32_t weights[4][kSteps][2];
  float bias[kLanes];

  // Column 2 t + e of product j is output 8 t + 2 j + e, so that a thread has eight neighbours.
  __device__ Filters(const Stem& job, int first) {
    const int g = threadIdx.x % 32 / 4;
    const int t = threadIdx.x % 4;
    each_lane<4>([&](int j) {
      const int output = first + g / 2 * 8 + 2 * j + g % 2;
      const float scale = job.norm.scale(output);
      each_lane<2 * kSteps>([&](int piece) {
        const auto value = [&](int e) {
          const int k = piece % kPieces * 8 + 2 * t + e - 1;
          return piece < kSide * kPieces && k >= 0 && k < kRowValues
                     ? scale * job.weight[(output * kSide + piece / kPieces) * kRowValues + k]
                     : 0.0F;
        };
        weights[j][piece / 2][piece % 2] = bits_as<uint32_t>(pair_of<T>(value(0), value(1)));
      });
    });
    each_lane([&](int lane) { bias[lane] = job.norm.shift(first + kLanes * t + lane, job.bias); });
  }

  /// One row of outputs, from the seven rows that start at `rows`.
  __device__ void apply(const Row* rows, bool rectify, Pair<T> (&out)[2][4]) const {
    float sums[4][4];
    each_lane<16>([&](int i) { sums[i / 4][i % 4] = bias[i / 4 * 2 + i % 2]; });
    each_lane<kSteps>([&](int step) {
      uint32_t left[4];
      each_lane<4>([&](int i) {
        const int piece = 2 * step + i / 2;
        left[i] = piece < kSide * kPieces ? rows[piece / kPieces][piece % kPieces][i % 2] : 0;
      });
      each_lane<4>([&](int j) { multiply_add<T>(sums[j], left, weights[j][step]); });
    });
    const float least = rectify ? 0 : -INFINITY;
    each_lane([&](int i) {
      const float* two = &sums[i / 2][i % 2 * 2];
      out[i % 2][i / 2] = __hmax2_nan(pair_of<T>(two[0], two[1]), pair_of<T>(least, least));
    });
  }
};

template <typename T, bool kPools>
__device__ void walk(const Stem& job, const Filters<T>& filters, int channel, int image, int across,
                     int down) {
  constexpr int kShrink = kPools ? 4 : 2;
  const int g = threadIdx.x % 32 / 4;
  // The thread's two pixels are x and x + 1. Pooled, they are the first two of a window's three.
  const int x = kPools ? 2 * (7 * across + g) - 1 : 2 * (8 * across + g);
  const int first_pair = 3 * x - 5 + static_cast<int>(threadIdx.x % 4);
  const int row_pairs = 3 * job.width / 2;
  const auto* pixels =
      static_cast<const uint32_t*>(job.input) + int64_t{image} * job.height * row_pairs;
  const auto read = [&](int y, Row& row) {
    const uint32_t* from = pixels + (y * row_pairs + first_pair);
    each_lane<2 * kPieces>([&](int i) {
      const int at = i / 2 * 4 + i % 2 * 3;
      const bool inside =
          y >= 0 && y < job.height && first_pair + at >= 0 && first_pair + at < row_pairs;
      row[i / 2][i % 2] = inside ? __ldg(from + at) : 0;
    });
  };
  const auto write = [&](int y, int column, const Pair<T>(&values)[4]) {
    const int width = job.width / kShrink;
    if (column >= width) return;
    const int64_t pixel = (int64_t{image} * (job.height / kShrink) + y) * width + column;
    static_cast<uint4*>(job.output)[(pixel * job.outputs + channel) / kLanes] = {
        bits_as<uint32_t>(values[0]), bits_as<uint32_t>(values[1]), bits_as<uint32_t>(values[2]),
        bits_as<uint32_t>(values[3])};
  };

  const int first = down * kTurns;
  const int end = min(first + kTurns, job.height / kNewRows);
  Row rows[kHeldRows + kNewRows];
  Pair<T> above[2][4] = {};  // After ReLU, zero is as good as no pixel.
  if (kPools && first > 0) {
    each_lane<kSide>([&](int i) { read(kNewRows * first - 5 + i, rows[i]); });
    filters.apply(rows, true, above);
  }
  each_lane<kHeldRows>([&](int i) { read(kNewRows * first - 3 + i, rows[i]); });
  for (int turn = first; turn < end; ++turn) {
    each_lane<kNewRows>(
        [&](int i) { read(kNewRows * turn - 3 + kHeldRows + i, rows[kHeldRows + i]); });
    each_lane<2>([&](int half) {
      Pair<T> made[2][4];
      filters.apply(rows + 2 * half, job.rectify, made);
      if constexpr (kPools) {
        each_lane([&](int i) {
          above[i % 2][i / 2] = __hmax2_nan(above[i % 2][i / 2], made[i % 2][i / 2]);
        });
        if (half == 0) return;
        Pair<T> pooled[4];
        each_lane<4>([&](int j) {
          const Pair<T> right = __shfl_down_sync(kWholeWarp, above[0][j], 4);
          pooled[j] = __hmax2_nan(__hmax2_nan(x < 0 ? right : above[0][j], above[1][j]), right);
        });
        if (g < 7) write(turn, (x + 1) / 2, pooled);
        each_lane([&](int i) { above[i % 2][i / 2] = made[i % 2][i / 2]; });
      } else {
        each_lane<2>([&](int i) { write(2 * turn + half, x + i, made[i]); });
      }
    });
    each_lane<kHeldRows * 2 * kPieces>(
        [&](int i) { rows[i / 6][i % 6 / 2][i % 2] = rows[i / 6 + kNewRows][i % 6 / 2][i % 2]; });
  }
}

template <typename T, bool kPools>
__global__ void __launch_bounds__(32 * kWarps, kBlocksAProcessor)
    stem(const __grid_constant__ Stem job, const Strips strips) {
#if __CUDA_ARCH__ >= 800
  const int first = blockIdx.y * Stem::kOutputStep;
  const Filters<T> filters(job, first);
  for (int strip = blockIdx.x * kWarps + threadIdx.x / 32; strip < strips.count;
       strip += gridDim.x * kWarps) {
    int image = strip;
    const int across = peel(image, strips.across);
    const int down = peel(image, strips.down);
    walk<T, kPools>(job, filters, first + threadIdx.x % 4 * kLanes, image, across, down);
  }
#endif
}

}  // namespace

bool has_ampere_code() {
  cudaFuncAttributes built{};
  return cudaFuncGetAttributes(&built, stem<__half, true>) == cudaSuccess && built.ptxVersion >= 80;
}

template <>
void run_cuda(const Stem& job, Stream stream) {
  Strips strips{static_cast<int>(divide_up(job.width / 4, job.pools ? 7 : 8)),
                static_cast<int>(divide_up(job.height / kNewRows, kTurns))};
  strips.count = job.images * strips.across * strips.down;
  const int slices = job.outputs / Stem::kOutputStep;
  const dim3 grid(std::min(divide_up(strips.count, kWarps),
                           divide_up(multiprocessors() * kBlocksAProcessor, slices)),
                  slices);
  with_short_type(job.element, [&](auto type) {
    using T = decltype(type);
    start(job.pools ? stem<T, true> : stem<T, false>, grid, 32 * kWarps, 0, stream, job, strips);
  });
}

}  // namespace maskwright::kernels
