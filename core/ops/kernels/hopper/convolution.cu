// A convolution as a matrix product of pixels by outputs. Each block stays on its multiprocessor
// and takes tile after tile: its two groups of warps multiply 64 pixels each and finish them in
// their registers. A tile's residual and gate come through the same ring of stages as its operands,
// so no warp waits for global memory.
#include <algorithm>

#include <maskwright/core/ops/kernels/hopper/finish.cuh>
#include <maskwright/core/ops/kernels/hopper/strips.cuh>
#include <maskwright/core/ops/kernels/hopper/tensor_maps.cuh>

namespace maskwright::kernels {
namespace {

using namespace hopper;
using Product = TiledConvolution::Product;

constexpr int kRingBytes = 192 << 10;
constexpr int kRingAndHeldBytes = 224 << 10;
constexpr int kBarrierBytes = 256;

__host__ __device__ bool reads_rows(const Product& product) {
  return product.side == 1 && product.stride == 1;
}

__host__ __device__ int padding_of(const TiledConvolution& job, const Product& product) {
  return job.spreads ? 0 : product.side / 2;
}

template <typename Tiling>
__device__ void copy_beside(Tiling& tiling, const CUtensorMap& map, const Tile& tile) {
  for (int column = 0; column < Tiling::kColumns;
       column += Tiling::kBoxes * kBoxColumns, tiling.advance()) {
    const uint32_t barrier = tiling.claim(Tiling::kBoxes * kBoxBytes);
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
        const uint32_t barrier = tiling.claim(Tiling::kStageBytes);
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
    if (Tiling::kStrips) {
      copy_strips(tiling, maps, tile, turn == tiling.first_turn());
      continue;
    }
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
    if constexpr (Tiling::kStrips) {
      multiply_strip(tiling, left, step, sums);
    } else {
      each_lane<4>(
          [&](int k) { multiply<Tiling::kOperand>(sums, left + 2 * k, right + 2 * k, step + k); });
    }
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
    accumulate(tiling, Tiling::kStrips ? 3 : depth / Tiling::kDepth, sums);
    finish.end(sums);
  }
  if (Tiling::kMoments && job.moments != nullptr) finish.write_moments();
}

template <typename Tiling>
__global__ void __cluster_dims__(Tiling::kBlocks, 1, 1) __launch_bounds__(kThreads, 1)
    convolve_tiles(const __grid_constant__ Maps maps, const __grid_constant__ TiledConvolution job,
                   const __grid_constant__ Layout layout) {
  Tiling tiling{{layout.stages, layout.barriers_at}, job, layout};
  if (threadIdx.x == 32 * kMultiplyingWarps) {
    prefetch(maps.pixels[0]);
    prefetch(maps.weights[0]);
    if (layout.copies_residual) prefetch(maps.residual);
  }
  tiling.run([&] { copy(tiling, maps); }, [&] { compute(tiling); });
}

/// Some rows, and the width of their tiles.
struct Part {
  int columns, first_row, end_row;
  int spacing = 1;

  [[nodiscard]] int blocks() const { return columns == 256 ? 2 : 1; }
};

int margin_of(const TiledConvolution& job) { return takes_strips(job) ? kStripMargin : 0; }

int rows_of(const TiledConvolution& job) {
  return job.images * (job.spreads ? job.first.height * job.first.width
                                   : job.height * (job.width + margin_of(job)));
}

Layout lay_out(const TiledConvolution& job, const Part& part) {
  const int columns = part.columns;
  Layout layout{};
  layout.first_row = part.first_row;
  layout.spacing = part.spacing;
  layout.height = job.spreads ? job.first.height : job.height;
  layout.width = job.spreads ? job.first.width : job.width + margin_of(job);
  layout.rows = rows_of(job);
  layout.across = job.outputs / columns;
  layout.tiles_a_phase = layout.across * divide_up(part.end_row - part.first_row,
                                                   kTileRows * part.blocks() * part.spacing);
  layout.tiles = layout.tiles_a_phase * (job.spreads && job.first.side == 3 ? 4 : 1);
  const int stage_bytes = kBoxBytes + columns * kDepthBytes;
  const int held_bytes = takes_strips(job)
                             ? 9 * kTapBytes
                             : divide_up(job.follower.outputs, kGroup) * kFollowerGroupBytes;
  layout.stages = std::min(kRingBytes, kRingAndHeldBytes - held_bytes) / stage_bytes;
  layout.held_at = layout.stages * stage_bytes;
  layout.barriers_at = layout.held_at + held_bytes;
  layout.bias_at = layout.barriers_at + kBarrierBytes;
  const bool in_order = !job.spreads && !takes_strips(job);
  layout.copies_residual = job.residual != nullptr && in_order && !job.coarse_residual;
  layout.copies_gate = (job.gate != nullptr || job.weigher != nullptr) && in_order;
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
                                                padding_of(job, p), p.stride, margin_of(job));
    maps.weights[i] =
        weight_map(bytes, p.weight, p.side * p.side * p.inputs, job.outputs, copied_outputs);
  }
  if (layout.copies_residual) maps.residual = row_map(2, job.residual, layout.rows, job.outputs);
  if (layout.copies_gate)
    maps.gate = row_map(2, job.gate != nullptr ? job.gate : job.weigher, layout.rows, job.outputs);
  return maps;
}

template <int kColumns, int kBlocks, Operand kOperand, Extras kExtras>
void run(const TiledConvolution& job, const Layout& layout, Stream stream) {
  int clusters = std::min(layout.tiles, multiprocessors() / kBlocks);
  if (job.moments != nullptr) clusters = std::max(clusters / layout.across, 1) * layout.across;
  start_early(convolve_tiles<Tiling<kColumns, kBlocks, kOperand, kExtras>>, clusters * kBlocks,
              kAlignment + layout.bias_at + 2 * (job.outputs + job.follower.outputs), stream,
              describe(job, layout, kColumns / kBlocks), job, layout);
}

template <Operand kOperand, Extras kExtras>
void run(const TiledConvolution& job, const Part& part, Stream stream) {
  const Layout layout = lay_out(job, part);
  if (part.columns == 256) run<256, 2, kOperand, kExtras>(job, layout, stream);
  if (part.columns == 128) run<128, 1, kOperand, kExtras>(job, layout, stream);
  if (part.columns == 64) run<64, 1, kOperand, kExtras>(job, layout, stream);
}

template <Operand kOperand>
void run(const TiledConvolution& job, const Part& part, Stream stream) {
  const bool follows = job.follower.outputs > 0 || job.own.logits != nullptr;
  const bool sums = job.moments != nullptr;
  if (!job.spreads && !job.coarse_residual && job.gate == nullptr && job.largest == nullptr) {
    if (!follows && !sums) return run<kOperand, Extras::kNone>(job, part, stream);
    if constexpr (kOperand != Operand::kWideFloat8) {
      if (!sums) return run<256, 2, kOperand, Extras::kFollower>(job, lay_out(job, part), stream);
    }
    if constexpr (kOperand == Operand::kBFloat16) {
      if (!follows) return run<kOperand, Extras::kMoments>(job, part, stream);
    }
  }
  run<kOperand, Extras::kAll>(job, part, stream);
}

void run(const TiledConvolution& job, const Part& part, Stream stream) {
  if (takes_strips(job))
    return run<kStripChannels, 1, Operand::kBFloat16, Extras::kStrips>(job, lay_out(job, part),
                                                                       stream);
  if (job.operand == Operand::kBFloat16) run<Operand::kBFloat16>(job, part, stream);
  if (job.operand == Operand::kFloat8) run<Operand::kFloat8>(job, part, stream);
  if (job.operand == Operand::kWideFloat8) run<Operand::kWideFloat8>(job, part, stream);
}

/// As measured on an H100. Narrow tiles wait for their operands.
double microseconds(const TiledConvolution& job, const Part& part) {
  if (part.first_row == part.end_row) return 0;
  const int depth =
      (job.spreads ? 1 + job.first.side / 2 : job.first.side * job.first.side) * job.first.inputs +
      job.second.inputs;
  const int steps = depth * (job.operand == Operand::kBFloat16 ? 2 : 1) / kDepthBytes;
  const double tile = steps * std::max(0.14 + 0.002 * part.columns, 0.3) + 0.01 * part.columns;
  return 3 + tile * divide_up(lay_out(job, part).tiles * part.blocks(), multiprocessors());
}

/// Rows that would leave most of the card idle in a last wave go to a launch of narrower tiles.
std::array<Part, 2> plan(const TiledConvolution& job) {
  const int rows = rows_of(job);
  std::array<Part, 2> best{{{256, 0, rows}, {256, rows, rows}}};
  if (job.follower.outputs > 0 || job.own.logits != nullptr) return best;
  double least = INFINITY;
  for (int wide = 256; wide >= 64; wide /= 2) {
    if (job.outputs % wide != 0) continue;
    const Layout all = lay_out(job, {wide, 0, rows});
    const int blocks = Part{wide, 0, rows}.blocks();
    const int clusters = multiprocessors() / blocks;
    const int in_full_waves = all.tiles / clusters * clusters / all.across * blocks * kTileRows;
    for (int narrow = wide; narrow >= (job.spreads || job.crowded ? wide : 64); narrow /= 2) {
      const int cut = narrow == wide ? rows : std::min(in_full_waves, rows);
      const std::array<Part, 2> parts{{{wide, 0, cut}, {narrow, cut, rows}}};
      const double time = microseconds(job, parts[0]) + microseconds(job, parts[1]);
      if (time >= least) continue;
      least = time;
      best = parts;
    }
  }
  return best;
}

}  // namespace

template <>
void run_cuda(const TiledConvolution& job, Stream stream) {
  if (job.rounded != nullptr) {
    TiledConvolution sample = job;
    sample.output = sample.rounded = nullptr;
    Part some{256, 0, rows_of(job)};
    some.spacing = divide_up(lay_out(job, some).tiles * some.blocks(), multiprocessors());
    run(sample, some, stream);
  }
  std::array<Part, 2> parts = plan(job);
  if (job.backwards) std::swap(parts[0], parts[1]);
  for (const Part& part : parts) {
    if (part.first_row < part.end_row) run(job, part, stream);
  }
}

}  // namespace maskwright::kernels
