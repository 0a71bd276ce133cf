// A convolution as a matrix product of pixels by outputs. Each block stays on its multiprocessor
// and takes tile after tile: one thread keeps the copy engine ahead, and two groups of warps
// multiply 64 pixels each and finish them in their registers. A tile's residual and gate come
// through the same ring of stages as its operands, so no warp waits for global memory.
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
constexpr int kGroup = 32;       // Outputs, of which a thread finishes eight in each of two rows.
constexpr int kBoxColumns = 64;  // Of a residual or a gate: one swizzled row. A stage holds two.
constexpr int kBoxBytes = kTileRows * kDepthBytes;
constexpr int kBiasAt = kRingBytes + kAlignment;  // After the barriers.

struct Maps {
  CUtensorMap pixels, weights, residual, gate;
};

/// One of eight bf16 values.
__device__ float lane_of(const uint4& all, int lane) {
  const uint32_t pair = lane < 2 ? all.x : lane < 4 ? all.y : lane < 6 ? all.z : all.w;
  return __uint_as_float(lane % 2 == 0 ? pair << 16 : pair & 0xffff0000U);
}

/// Where a thread keeps that lane of a group, in the first or second of its rows.
__device__ constexpr int sum_at(int group, int half, int lane) {
  return 16 * group + lane / 2 * 4 + 2 * half + lane % 2;
}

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

  __device__ void release(int index) const {
    if (threadIdx.x % 32 < kBlocks) arrive_at(emptied(index), threadIdx.x % 32);
  }

  __device__ void copy_beside(const CUtensorMap& map, int tile) {
    for (int column = 0; column < kColumns; column += 2 * kBoxColumns, advance()) {
      wait_for(emptied(stage), phase ^ 1);
      expect_bytes(filled(stage), 2 * kBoxBytes);
      each_lane<2>([&](int box) {
        copy_rows(ring + stage * kStageBytes + box * kBoxBytes, map, filled(stage),
                  first_column(tile) + column + box * kBoxColumns, first_row(tile));
      });
    }
  }

  __device__ void copy(const Maps& maps) {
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
            copy_rows(to, maps.pixels, filled(stage), channel, row);
          } else {
            copy_tap(to, maps.pixels, filled(stage), channel, x - 1, y - 1, image, tap % 3,
                     tap / 3);
          }
          copy_weights<kBlocks>(to + kPixelBytes + own * kDepthBytes, maps.weights, filled(stage),
                                tap * job.inputs + channel, group);
        }
      }
      if (job.residual != nullptr) copy_beside(maps.residual, tile);
      if (job.gate != nullptr) copy_beside(maps.gate, tile);
    }
  }

  __device__ void accumulate(float (&sums)[kColumns / 2]) {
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

  __device__ static int own_row(int half) {
    return threadIdx.x / 32 * 16 + half * 8 + threadIdx.x % 32 / 4;
  }

  /// Calls `change(sum, value)` with what `copy_beside` brought for each sum.
  template <typename Change>
  __device__ void combine(float (&sums)[kColumns / 2], const Change& change) {
    constexpr int kGroups = 2 * kBoxColumns / kGroup;
    each_lane<kColumns / kBoxColumns / 2>([&](int part) {
      wait_for(filled(stage), phase);
      each_lane<2 * kGroups>([&](int i) {
        const int group = i / 2;
        const int row = own_row(i % 2);
        const int chunk = (group % 2 * 4 + threadIdx.x % 4) ^ row % 8;
        const uint4 values = read_shared(ring + stage * kStageBytes + group / 2 * kBoxBytes +
                                         row * kDepthBytes + 16 * chunk);
        each_lane([&](int lane) {
          change(sums[sum_at(part * kGroups + group, i % 2, lane)], lane_of(values, lane));
        });
      });
      // Without this the copy engine may overwrite the stage before the reads above are done.
      each_lane<kColumns / 2>([&](int i) { asm volatile("" : "+f"(sums[i])::"memory"); });
      asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
      __syncwarp();
      release(stage);
      advance();
    });
  }

  __device__ void compute() {
    constexpr int kGroups = kColumns / kGroup;
    const float factor = kOperand == Operand::kBFloat16 ? 1 : job.factors[0] * job.factors[1];
    const __nv_bfloat162 least = __float2bfloat162_rn(job.rectify ? 0 : -INFINITY);
    float sums[kColumns / 2] = {};
    for (int tile = blockIdx.x / kBlocks; tile < tiles; tile += gridDim.x / kBlocks) {
      accumulate(sums);
      const int column = first_column(tile) + threadIdx.x % 4 * kLanes;
      if (kOperand != Operand::kBFloat16)
        each_lane<kColumns / 2>([&](int i) { sums[i] *= factor; });
      if (job.bias != nullptr) {
        each_lane<kGroups>([&](int group) {
          const uint4 bias = read_shared(ring + kBiasAt + 2 * (column + group * kGroup));
          each_lane<2 * kLanes>(
              [&](int i) { sums[sum_at(group, i % 2, i / 2)] += lane_of(bias, i / 2); });
        });
      }
      if (job.residual != nullptr) combine(sums, [](float& sum, float added) { sum += added; });
      if (job.gate != nullptr) combine(sums, [](float& sum, float x) { sum = x > 0 ? sum : 0; });
      each_lane<2>([&](int half) {
        const int row = first_row(tile) + own_row(half);
        if (row >= rows) return;
        auto* to = static_cast<uint4*>(job.output) + (int64_t{row} * job.outputs + column) / kLanes;
        each_lane<kGroups>([&](int group) {
          Pack<__nv_bfloat162, kLanes / 2> values;
          each_lane<kLanes / 2>([&](int pair) {
            const int at = sum_at(group, half, 2 * pair);
            values[pair] = __hmax2_nan(__floats2bfloat162_rn(sums[at], sums[at + 1]), least);
          });
          to[group * kGroup / kLanes] = *reinterpret_cast<const uint4*>(&values);
        });
      });
    }
  }
};

template <int kColumns, int kBlocks, Operand kOperand>
__global__ void __cluster_dims__(kBlocks, 1, 1) __launch_bounds__(kThreads, 1)
    convolve_tiles(const __grid_constant__ Maps maps,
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
  if (job.bias != nullptr) {
    auto* bias = reinterpret_cast<uint4*>(shared + (tiling.ring - start) + kBiasAt);
    for (int i = threadIdx.x; i < job.outputs / kLanes; i += kThreads)
      bias[i] = static_cast<const uint4*>(job.bias)[i];
  }
  sync_cluster();
  // No block may leave while another can still write to its barriers.
  if (threadIdx.x >= 32 * kMultiplyingWarps) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (threadIdx.x == 32 * kMultiplyingWarps) tiling.copy(maps);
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

/// Of a tensor that has the output's shape, and may be null.
CUtensorMap beside_map(TiledConvolution job, const void* data) {
  if (data == nullptr) return {};
  job.operand = Operand::kBFloat16;
  const cuuint64_t columns = job.outputs;
  return tiled_map<2>(job, data, {columns, cuuint64_t(job.images) * job.height * job.width},
                      {2 * columns}, {kBoxColumns, kTileRows});
}

int64_t count_tiles(const TiledConvolution& job, int columns, int blocks) {
  return divide_up(int64_t{job.images} * job.height * job.width, kTileRows * blocks) * blocks *
         (job.outputs / columns);
}

template <int kColumns, int kBlocks, Operand kOperand>
void run(const TiledConvolution& job, int processors, Stream stream) {
  constexpr int kSharedBytes = kAlignment + kBiasAt + 2 * TiledConvolution::kMostOutputs;
  const auto kernel = convolve_tiles<kColumns, kBlocks, kOperand>;
  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kSharedBytes);
  const int64_t blocks =
      std::min<int64_t>(count_tiles(job, kColumns, kBlocks), processors / kBlocks * kBlocks);
  const Maps maps{pixel_map(job), weight_map(job, kColumns / kBlocks),
                  beside_map(job, job.residual), beside_map(job, job.gate)};
  start(kernel, blocks, kThreads, kSharedBytes, stream, maps, job);
}

}  // namespace

template <>
void run_cuda(const TiledConvolution& job, Stream stream) {
  int device = 0;
  int processors = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, device);
  const auto waves = [&](int columns, int blocks) {
    return divide_up(count_tiles(job, columns, blocks), processors);
  };
  if (job.operand == Operand::kFloat8)
    return run<256, 2, Operand::kFloat8>(job, processors, stream);
  if (job.operand == Operand::kWideFloat8)
    return run<256, 2, Operand::kWideFloat8>(job, processors, stream);
  // A wide tile takes 1.6 times as long as a narrow one.
  if (job.outputs % 256 == 0 && 16 * waves(256, 2) <= 10 * waves(128, 1))
    return run<256, 2, Operand::kBFloat16>(job, processors, stream);
  run<128, 1, Operand::kBFloat16>(job, processors, stream);
}

}  // namespace maskwright::kernels
