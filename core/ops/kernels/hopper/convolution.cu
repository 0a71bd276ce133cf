// A convolution as a matrix product of pixels by outputs. Each block stays on its multiprocessor
// and takes tile after tile: one thread keeps the copy engine ahead, and two groups of warps
// multiply 64 pixels each and finish them in their registers.
#include <algorithm>
#include <array>

#include <maskwright/core/ops/kernels/cuda_support.cuh>
#include <maskwright/core/ops/kernels/hopper/instructions.cuh>

namespace maskwright::kernels {
namespace {

using namespace hopper;

constexpr int kTileRows = 128;
constexpr int kDepthBytes = TiledConvolution::kInputBytes;
constexpr int kThreads = 384;
constexpr int kMultiplyingWarps = 8;
constexpr int kRingBytes = 192 << 10;
constexpr int kAlignment = 1024;
constexpr int kGroup = 32;  // Outputs, of which a thread finishes eight in each of two rows.

/// A cluster of kBlocks takes that many tiles of the same outputs, and reads their weights once.
template <int kColumns, int kBlocks, Operand kOperand>
struct Tiling {
  static constexpr int kDepth = kDepthBytes / (kOperand == Operand::kBFloat16 ? 2 : 1);
  static constexpr int kPixelBytes = kTileRows * kDepthBytes;
  static constexpr int kStageBytes = kPixelBytes + kColumns * kDepthBytes;
  static constexpr int kStages = kRingBytes / kStageBytes;

  const TiledConvolution& job;
  uint32_t ring;
  int rows = job.images * job.height * job.width;
  int across = job.outputs / kColumns;
  int tiles = across * static_cast<int>(divide_up(rows, kTileRows* kBlocks));
  int stage = 0;
  uint32_t phase = 0;

  __device__ uint32_t filled(int index) const { return ring + kRingBytes + 16 * index; }
  __device__ uint32_t emptied(int index) const { return filled(index) + 8; }
  __device__ int first_row(int tile) const {
    return (tile / across * kBlocks + blockIdx.x % kBlocks) * kTileRows;
  }
  __device__ int first_column(int tile) const { return tile % across * kColumns; }
  __device__ void advance() {
    if (++stage < kStages) return;
    stage = 0;
    phase ^= 1;
  }

  __device__ void copy(const CUtensorMap& pixels, const CUtensorMap& weights) {
    constexpr int kShare = kColumns / kBlocks;
    const int own = blockIdx.x % kBlocks * kShare;
    for (int tile = blockIdx.x / kBlocks; tile < tiles; tile += gridDim.x / kBlocks) {
      const int row = first_row(tile);
      int image = row;
      const int x = peel(image, job.width);
      const int y = peel(image, job.height);
      const int group = (first_column(tile) + own) / kGroup;
      for (int tap = 0; tap < job.side * job.side; ++tap) {
        for (int channel = 0; channel < job.inputs; channel += kDepth, advance()) {
          const uint32_t to = ring + stage * kStageBytes;
          wait_for(emptied(stage), phase ^ 1);
          expect_bytes(filled(stage), kStageBytes);
          if (job.side == 1) {
            copy_rows(to, pixels, filled(stage), channel, row);
          } else {
            copy_tap(to, pixels, filled(stage), channel, x - 1, y - 1, image, tap % 3, tap / 3);
          }
          copy_weights<kBlocks>(to + kPixelBytes + own * kDepthBytes, weights, filled(stage),
                                tap * job.inputs + channel, group);
        }
      }
    }
  }

  __device__ void accumulate(float (&sums)[kColumns / 2]) {
    const auto release = [&](int index) {
      if (threadIdx.x % 32 < kBlocks) arrive_at(emptied(index), threadIdx.x % 32);
    };
    const int steps = job.side * job.side * job.inputs / kDepth;
    int last = 0;
    for (int step = 0; step < steps; ++step, advance()) {
      const uint32_t from = ring + stage * kStageBytes;
      const uint64_t left = matrix_at(from + threadIdx.x / 128 * (kPixelBytes / 2));
      const uint64_t right = matrix_at(from + kPixelBytes);
      wait_for(filled(stage), phase);
      begin_products();
      each_lane<4>([&](int k) { multiply<kOperand>(sums, left + 2 * k, right + 2 * k, step + k); });
      commit_products();
      await_products<1>();
      if (step > 0) release(last);
      last = stage;
    }
    await_products<0>();
    release(last);
    each_lane<kColumns / 2>([&](int i) { asm volatile("" : "+f"(sums[i])::"memory"); });
  }

  /// The offset of this thread's eight outputs; negative beyond the map.
  __device__ int64_t place(int tile, int group, int half) const {
    const int row = first_row(tile) + threadIdx.x / 32 * 16 + half * 8 + threadIdx.x % 32 / 4;
    const int column = first_column(tile) + group * kGroup + threadIdx.x % 4 * kLanes;
    return row < rows ? int64_t{row} * job.outputs + column : -1;
  }

  __device__ void compute() {
    using Stored = __nv_bfloat16;
    constexpr int kGroups = kColumns / kGroup;
    // The groups whose residual and gate are on their way: as many as the registers hold.
    constexpr int kAhead = kColumns == 128 ? 4 : 2;
    uint4 residuals[kAhead][2] = {};
    uint4 gates[kAhead][2] = {};
    const auto fetch = [&](int tile, int group) {
      each_lane<2>([&](int half) {
        const int64_t at = place(tile, group, half);
        const auto read = [&](const void* map, uint4& into) {
          if (map != nullptr && at >= 0) into = static_cast<const uint4*>(map)[at / kLanes];
        };
        read(job.residual, residuals[group % kAhead][half]);
        read(job.gate, gates[group % kAhead][half]);
      });
    };
    const auto lane_of = [](const uint4& all, int lane) {
      const uint32_t pair = lane < 2 ? all.x : lane < 4 ? all.y : lane < 6 ? all.z : all.w;
      return __uint_as_float(lane % 2 == 0 ? pair << 16 : pair & 0xffff0000U);
    };
    const float factor = kOperand == Operand::kBFloat16 ? 1 : job.factors[0] * job.factors[1];
    const int stride = gridDim.x / kBlocks;
    each_lane<kAhead>([&](int group) { fetch(blockIdx.x / kBlocks, group); });

    float sums[kColumns / 2] = {};
    for (int tile = blockIdx.x / kBlocks; tile < tiles; tile += stride) {
      accumulate(sums);
      each_lane<kGroups>([&](int group) {
        const int column = first_column(tile) + group * kGroup + threadIdx.x % 4 * kLanes;
        const uint4 bias = job.bias != nullptr
                               ? __ldg(static_cast<const uint4*>(job.bias) + column / kLanes)
                               : uint4{};
        each_lane<2>([&](int half) {
          Pack<__nv_bfloat162, kLanes / 2> values;
          each_lane<kLanes / 2>([&](int pair) {
            float two[2];
            each_lane<2>([&](int i) {
              const int lane = 2 * pair + i;
              const float sum = factor * sums[16 * group + 4 * pair + 2 * half + i] +
                                lane_of(bias, lane) +
                                lane_of(residuals[group % kAhead][half], lane);
              const bool shut =
                  (job.rectify && sum < 0) ||
                  (job.gate != nullptr && !(lane_of(gates[group % kAhead][half], lane) > 0));
              two[i] = shut ? 0.0F : sum;
            });
            values[pair] = __floats2bfloat162_rn(two[0], two[1]);
          });
          if (const int64_t at = place(tile, group, half); at >= 0) {
            *reinterpret_cast<uint4*>(static_cast<Stored*>(job.output) + at) =
                *reinterpret_cast<const uint4*>(&values);
          }
        });
        fetch(group + kAhead < kGroups ? tile : tile + stride, (group + kAhead) % kGroups);
      });
    }
  }
};

template <int kColumns, int kBlocks, Operand kOperand>
__global__ void __cluster_dims__(kBlocks, 1, 1) __launch_bounds__(kThreads, 1)
    convolve_tiles(const __grid_constant__ CUtensorMap pixels,
                   const __grid_constant__ CUtensorMap weights,
                   const __grid_constant__ TiledConvolution job) {
  extern __shared__ uint8_t shared[];
  const auto start = static_cast<uint32_t>(__cvta_generic_to_shared(shared));
  Tiling<kColumns, kBlocks, kOperand> tiling{job,
                                             (start + kAlignment - 1) / kAlignment * kAlignment};
  if (threadIdx.x == 0) {
    for (int stage = 0; stage < tiling.kStages; ++stage) {
      init_barrier(tiling.filled(stage), 1);
      init_barrier(tiling.emptied(stage), kMultiplyingWarps * kBlocks);
    }
    asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async;" ::: "memory");
  }
  sync_cluster();
  // No block may leave while another can still write to its barriers.
  if (threadIdx.x >= 32 * kMultiplyingWarps) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (threadIdx.x == 32 * kMultiplyingWarps) tiling.copy(pixels, weights);
    __syncwarp();
    if (kBlocks > 1) sync_cluster();
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    tiling.compute();
    if (kBlocks > 1) sync_cluster();
  }
}

void check(bool done, const char* what) {
  if (!done) throw std::runtime_error(std::string("CUDA could not ") + what);
}

template <typename Function>
Function* driver_function(const char* name) {
  void* function = nullptr;
  cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault, nullptr);
  check(function != nullptr, "find the driver's tensor maps");
  return reinterpret_cast<Function*>(function);
}

cuuint64_t bytes_of(const TiledConvolution& job) {
  return job.operand == Operand::kBFloat16 ? 2 : 1;
}

CUtensorMapDataType type_of(const TiledConvolution& job) {
  return bytes_of(job) == 2 ? CU_TENSOR_MAP_DATA_TYPE_BFLOAT16 : CU_TENSOR_MAP_DATA_TYPE_UINT8;
}

constexpr std::array<cuuint32_t, 5> kEveryElement{1, 1, 1, 1, 1};

template <size_t kRank>
CUtensorMap tiled_map(const TiledConvolution& job, const void* data,
                      const std::array<cuuint64_t, kRank>& sizes,
                      const std::array<cuuint64_t, kRank - 1>& strides,
                      const std::array<cuuint32_t, kRank>& box) {
  static const auto encode =
      driver_function<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled");
  CUtensorMap map;
  check(encode(&map, type_of(job), kRank, const_cast<void*>(data), sizes.data(), strides.data(),
               box.data(), kEveryElement.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
               CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
               CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS,
        "describe a matrix");
  return map;
}

CUtensorMap pixel_map(const TiledConvolution& job) {
  const auto depth = static_cast<cuuint32_t>(kDepthBytes / bytes_of(job));
  const std::array<cuuint64_t, 4> sizes{cuuint64_t(job.inputs), cuuint64_t(job.width),
                                        cuuint64_t(job.height), cuuint64_t(job.images)};
  const cuuint64_t pixel = job.inputs * bytes_of(job);
  if (job.side == 1) {
    return tiled_map<2>(job, job.input, {sizes[0], sizes[1] * sizes[2] * sizes[3]}, {pixel},
                        {depth, kTileRows});
  }
  static const auto encode =
      driver_function<decltype(cuTensorMapEncodeIm2col)>("cuTensorMapEncodeIm2col");
  const std::array strides{pixel, pixel * job.width, pixel * job.width * job.height};
  const std::array corner{-1, -1};
  CUtensorMap map;
  check(
      encode(&map, type_of(job), 4, const_cast<void*>(job.input), sizes.data(), strides.data(),
             corner.data(), corner.data(), depth, kTileRows, kEveryElement.data(),
             CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
             CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS,
      "describe a map");
  return map;
}

// The tensor cores give a thread the columns 8 j + 2 q + e of a group, for its own q. Reading row
// 8 q + 2 j + e of the weights into that column makes those eight neighbours in the output.
CUtensorMap weight_map(const TiledConvolution& job, int outputs) {
  const cuuint64_t depth = job.side * job.side * job.inputs;
  const cuuint64_t row = depth * bytes_of(job);
  return tiled_map<5>(
      job, job.weight, {depth, 2, 4, 4, cuuint64_t(job.outputs / kGroup)},
      {row, 8 * row, 2 * row, kGroup * row},
      {cuuint32_t(kDepthBytes / bytes_of(job)), 2, 4, 4, cuuint32_t(outputs / kGroup)});
}

int64_t count_tiles(const TiledConvolution& job, int columns, int blocks) {
  return divide_up(int64_t{job.images} * job.height * job.width, kTileRows * blocks) * blocks *
         (job.outputs / columns);
}

template <int kColumns, int kBlocks, Operand kOperand>
void run(const TiledConvolution& job, int processors, Stream stream) {
  constexpr int kSharedBytes = kRingBytes + 2 * kAlignment;
  const auto kernel = convolve_tiles<kColumns, kBlocks, kOperand>;
  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kSharedBytes);
  const int64_t blocks =
      std::min<int64_t>(count_tiles(job, kColumns, kBlocks), processors / kBlocks * kBlocks);
  start(kernel, blocks, kThreads, kSharedBytes, stream, pixel_map(job),
        weight_map(job, kColumns / kBlocks), job);
}

}  // namespace

int forced_tiling = 0;

template <>
void run_cuda(const TiledConvolution& job, Stream stream) {
  int device = 0;
  int processors = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, device);
  const auto waves = [&](int columns, int blocks) {
    return divide_up(count_tiles(job, columns, blocks), processors);
  };
  const bool deep = job.side * job.side * job.inputs >= 512;
  int tiling = job.outputs % 256 == 0 && deep && 16 * waves(256, 2) <= 10 * waves(128, 1) ? 4 : 1;
  if (forced_tiling > 0) tiling = forced_tiling;
  if (job.operand == Operand::kFloat8)
    return run<256, 2, Operand::kFloat8>(job, processors, stream);
  if (job.operand == Operand::kWideFloat8)
    return run<256, 2, Operand::kWideFloat8>(job, processors, stream);
  if (tiling == 1) run<128, 1, Operand::kBFloat16>(job, processors, stream);
  if (tiling == 2) run<128, 2, Operand::kBFloat16>(job, processors, stream);
  if (tiling == 3) run<256, 1, Operand::kBFloat16>(job, processors, stream);
  if (tiling == 4) run<256, 2, Operand::kBFloat16>(job, processors, stream);
}

}  // namespace maskwright::kernels
