// A convolution as a matrix product of pixels by outputs. Each block stays on its multiprocessor
// and takes tile after tile: one thread keeps the copy engine ahead, and two groups of warps
// multiply 64 pixels each and finish them in their registers. A tile's residual and gate come
// through the same ring of stages as its operands, so no warp waits for global memory.
#include <algorithm>

#include <maskwright/core/ops/kernels/hopper/finish.cuh>
#include <maskwright/core/ops/kernels/hopper/tensor_maps.cuh>

namespace maskwright::kernels {
namespace {

using namespace hopper;
using Product = TiledConvolution::Product;

constexpr int kThreads = 384;
constexpr int kRingBytes = 192 << 10;
constexpr int kRingAndFollowerBytes = 224 << 10;
constexpr int kBarrierBytes = 256;
constexpr int kMostSharedBytes = 227 << 10;

__host__ __device__ bool reads_rows(const Product& product) {
  return product.side == 1 && product.stride == 1;
}

__host__ __device__ int padding_of(const TiledConvolution& job, const Product& product) {
  return job.spreads ? 0 : product.side / 2;
}

template <typename Tiling>
__device__ uint32_t claim_stage(Tiling& tiling, int bytes) {
  wait_for(tiling.emptied(tiling.stage), tiling.phase ^ 1);
  expect_bytes(tiling.filled(tiling.stage), bytes);
  return tiling.filled(tiling.stage);
}

template <typename Tiling>
__device__ void copy_beside(Tiling& tiling, const CUtensorMap& map, const Tile& tile) {
  for (int column = 0; column < Tiling::kColumns;
       column += Tiling::kBoxes * kBoxColumns, tiling.advance()) {
    const uint32_t barrier = claim_stage(tiling, Tiling::kBoxes * kBoxBytes);
    each_lane<Tiling::kBoxes>([&](int box) {
      copy_rows(tiling.current() + box * kBoxBytes, map, barrier,
                tile.column + column + box * kBoxColumns, tile.row);
    });
  }
}

template <typename Tiling>
__device__ void copy_operands(Tiling& tiling, const Product& product, const CUtensorMap& pixels,
                              const CUtensorMap& weights, const Tile& tile, int down, int across) {
  const TiledConvolution& job = tiling.job;
  const int own = blockIdx.x % Tiling::kBlocks * (Tiling::kColumns / Tiling::kBlocks);
  const int group = (tile.column + own) / kGroup;
  int image = tile.row;
  const int x = peel(image, tiling.layout.width) * product.stride - padding_of(job, product);
  const int y = peel(image, tiling.layout.height) * product.stride - padding_of(job, product);
  // An even pixel of a spread map has the middle tap, and an odd one the two others.
  const auto place = [&](int tap, int odd) {
    return !job.spreads ? tap : odd != 0 ? 2 * tap : product.side / 2;
  };
  for (int dy = 0; dy < down; ++dy) {
    for (int dx = 0; dx < across; ++dx) {
      const int depth =
          (place(dy, tile.odd_y) * product.side + place(dx, tile.odd_x)) * product.inputs;
      for (int channel = 0; channel < product.inputs; channel += Tiling::kDepth, tiling.advance()) {
        const uint32_t barrier = claim_stage(tiling, Tiling::kStageBytes);
        if (reads_rows(product)) {
          copy_rows(tiling.current(), pixels, barrier, channel, tile.row);
        } else {
          copy_tap(tiling.current(), pixels, barrier, channel, x, y, image, dx, dy);
        }
        copy_weights<Tiling::kBlocks>(tiling.current() + kBoxBytes + own * kDepthBytes, weights,
                                      barrier, depth + channel, group);
      }
    }
  }
}

template <typename Tiling>
__device__ void copy(Tiling& tiling, const Maps& maps) {
  const TiledConvolution& job = tiling.job;
  for (int turn = tiling.first_turn(); turn < tiling.layout.tiles; turn = tiling.next_turn(turn)) {
    const Tile tile = tiling.tile(turn);
    copy_operands(tiling, job.first, maps.pixels[0], maps.weights[0], tile, tiling.taps(tile.odd_y),
                  tiling.taps(tile.odd_x));
    if (job.second.inputs > 0)
      copy_operands(tiling, job.second, maps.pixels[1], maps.weights[1], tile, 1, 1);
    if (tiling.layout.copies_residual) copy_beside(tiling, maps.residual, tile);
    if (tiling.layout.copies_gate) copy_beside(tiling, maps.gate, tile);
  }
}

template <typename Tiling>
__device__ void accumulate(Tiling& tiling, int steps, float (&sums)[Tiling::kColumns / 2]) {
  int last = 0;
  for (int step = 0; step < steps; ++step, tiling.advance()) {
    const uint64_t left = matrix_at(tiling.current() + threadIdx.x / 128 * (kBoxBytes / 2));
    const uint64_t right = matrix_at(tiling.current() + kBoxBytes);
    wait_for(tiling.filled(tiling.stage), tiling.phase);
    begin_products();
    each_lane<4>(
        [&](int k) { multiply<Tiling::kOperand>(sums, left + 2 * k, right + 2 * k, step + k); });
    commit_products();
    await_products<1>();
    if (step > 0) tiling.release(last);
    last = tiling.stage;
  }
  await_products<0>();
  tiling.release(last);
  pin(sums);
}

template <typename Tiling>
__device__ void compute(Tiling& tiling) {
  const TiledConvolution& job = tiling.job;
  load_constants(job, tiling.layout, tiling.ring);
  Finish<Tiling> finish{tiling};
  for (int turn = tiling.first_turn(); turn < tiling.layout.tiles; turn = tiling.next_turn(turn)) {
    const Tile tile = tiling.tile(turn);
    const int depth =
        tiling.taps(tile.odd_y) * tiling.taps(tile.odd_x) * job.first.inputs + job.second.inputs;
    float sums[Tiling::kColumns / 2] = {};
    finish.begin(tile);
    pin(sums);
    accumulate(tiling, depth / Tiling::kDepth, sums);
    finish.end(sums);
  }
  if (job.moments != nullptr) finish.write_moments();
}

template <typename Tiling>
__global__ void __cluster_dims__(Tiling::kBlocks, 1, 1) __launch_bounds__(kThreads, 1)
    convolve_tiles(const __grid_constant__ Maps maps, const __grid_constant__ TiledConvolution job,
                   const __grid_constant__ Layout layout) {
  extern __shared__ uint8_t shared[];
  const auto start = static_cast<uint32_t>(__cvta_generic_to_shared(shared));
  Tiling tiling{job, layout, (start + kAlignment - 1) / kAlignment * kAlignment};
  if (threadIdx.x == 0) {
    for (int stage = 0; stage < layout.stages; ++stage) {
      init_barrier(tiling.filled(stage), 1);
      init_barrier(tiling.emptied(stage), kMultiplyingWarps * Tiling::kBlocks);
    }
    asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async;" ::: "memory");
  }
  sync_cluster();
  take_turn();
  // No block may leave while another can still write to its barriers.
  if (threadIdx.x >= 32 * kMultiplyingWarps) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (threadIdx.x == 32 * kMultiplyingWarps) copy(tiling, maps);
    __syncwarp();
    if (Tiling::kBlocks > 1) sync_cluster();
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    compute(tiling);
    if (Tiling::kBlocks > 1) sync_cluster();
  }
}

Layout lay_out(const TiledConvolution& job, int columns, int blocks) {
  Layout layout{};
  layout.height = job.spreads ? job.first.height : job.height;
  layout.width = job.spreads ? job.first.width : job.width;
  layout.rows = job.images * layout.height * layout.width;
  layout.across = job.outputs / columns;
  layout.tiles_a_phase = layout.across * divide_up(layout.rows, kTileRows * blocks);
  layout.tiles = layout.tiles_a_phase * (job.spreads && job.first.side == 3 ? 4 : 1);
  const int stage_bytes = kBoxBytes + columns * kDepthBytes;
  const int follower_bytes = divide_up(job.follower.outputs, kGroup) * kFollowerGroupBytes;
  layout.stages = std::min(kRingBytes, kRingAndFollowerBytes - follower_bytes) / stage_bytes;
  layout.follower_at = layout.stages * stage_bytes;
  layout.barriers_at = layout.follower_at + follower_bytes;
  layout.bias_at = layout.barriers_at + kBarrierBytes;
  layout.copies_residual = job.residual != nullptr && !job.spreads && !job.coarse_residual;
  layout.copies_gate = job.gate != nullptr && !job.spreads;
  return layout;
}

Maps describe(const TiledConvolution& job, const Layout& layout, int copied_outputs) {
  const cuuint64_t bytes = job.operand == Operand::kBFloat16 ? 2 : 1;
  Maps maps{};
  for (int i = 0; i < (job.second.inputs > 0 ? 2 : 1); ++i) {
    const Product& p = i == 0 ? job.first : job.second;
    maps.pixels[i] = reads_rows(p) ? row_map(bytes, p.input, layout.rows, p.inputs)
                                   : window_map(bytes, p.input,
                                                {cuuint64_t(p.inputs), cuuint64_t(p.width),
                                                 cuuint64_t(p.height), cuuint64_t(job.images)},
                                                padding_of(job, p), p.stride);
    maps.weights[i] =
        weight_map(bytes, p.weight, p.side * p.side * p.inputs, job.outputs, copied_outputs);
  }
  if (layout.copies_residual) maps.residual = row_map(2, job.residual, layout.rows, job.outputs);
  if (layout.copies_gate) maps.gate = row_map(2, job.gate, layout.rows, job.outputs);
  return maps;
}

template <int kColumns, int kBlocks, Operand kOperand>
void run(const TiledConvolution& job, Stream stream) {
  const Layout layout = lay_out(job, kColumns, kBlocks);
  const auto kernel = convolve_tiles<Tiling<kColumns, kBlocks, kOperand>>;
  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kMostSharedBytes);
  int clusters = std::min(layout.tiles, multiprocessors() / kBlocks);
  if (job.moments != nullptr) clusters = std::max(clusters / layout.across, 1) * layout.across;
  cudaLaunchAttribute eager{cudaLaunchAttributeProgrammaticStreamSerialization};
  eager.val.programmaticStreamSerializationAllowed = 1;
  const size_t shared_bytes =
      kAlignment + layout.bias_at + 2 * (job.outputs + job.follower.outputs);
  const cudaLaunchConfig_t launch{
      dim3(clusters * kBlocks),          dim3(kThreads), shared_bytes,
      static_cast<cudaStream_t>(stream), &eager,         job.eager ? 1U : 0U};
  cudaLaunchKernelEx(&launch, kernel, describe(job, layout, kColumns / kBlocks), job, layout);
  check_started();
}

}  // namespace

template <>
void run_cuda(const TiledConvolution& job, Stream stream) {
  if (job.operand == Operand::kFloat8) return run<256, 2, Operand::kFloat8>(job, stream);
  if (job.operand == Operand::kWideFloat8) return run<256, 2, Operand::kWideFloat8>(job, stream);
  const auto waves = [&](int columns, int blocks) {
    return divide_up(lay_out(job, columns, blocks).tiles * blocks, multiprocessors());
  };
  // A wide tile takes 1.6 times as long as a narrow one.
  if (job.follower.outputs > 0 ||
      (job.outputs % 256 == 0 && 16 * waves(256, 2) <= 10 * waves(128, 1)))
    return run<256, 2, Operand::kBFloat16>(job, stream);
  const bool bits = job.bits != nullptr || job.gate_bits != nullptr;
  if (job.outputs % 128 == 0 && (bits || waves(64, 1) > 1))
    return run<128, 1, Operand::kBFloat16>(job, stream);
  run<64, 1, Operand::kBFloat16>(job, stream);
}

}  // namespace maskwright::kernels
