// A thread takes a block of the result through all three steps, so that they stay in its cache.
// Blocks depend on the shape alone, and so do the sums.
#include <algorithm>
#include <memory>

#include <maskwright/core/ops/kernels/winograd_parts.h>

namespace maskwright::kernels {
namespace {

using namespace winograd;

constexpr int kColumns =
    WinogradShape::kChannelStep;   // Of a block: outputs, or a gradient's inputs.
constexpr int kRows = 36;          // Its tiles, at most.
constexpr int kGradientRows = 32;  // A gradient's outputs.
constexpr int kDepth = 32;         // Inputs, or a gradient's tiles, at a time.

struct Scratch {
  Planes<kRows, kDepth> left;
  Planes<kDepth, kColumns> right;
  Planes<kRows, kColumns> sums;
  alignas(64) float turned[kDepth * 9 * kColumns];
};

Scratch& own_scratch() {
  thread_local const auto scratch = std::make_unique<Scratch>();
  return *scratch;
}

int share(int count, int part, int parts) {
  return static_cast<int>(int64_t{count} * part / parts);
}

/// [kColumns, 9, inputs] to [kDepth, 9, kColumns].
MASKWRIGHT_INLINE void turn(const float* weight, int inputs, float* turned) {
  using Four = Vectors<4>;
  for (int o = 0; o < kColumns; o += 4) {
    for (int tap = 0; tap < 9; ++tap) {
      const float* from = weight + (int64_t{o} * 9 + tap) * inputs;
      MASKWRIGHT_ALL for (int j = 0; j < 8; ++j)
          __builtin_prefetch(from + j / 2 * 9 * inputs + kDepth + j % 2 * 16, 0, 2);
      MASKWRIGHT_ALL for (int i = 0; i < kDepth; i += 4) {
        Four::Vector v[4];
        MASKWRIGHT_ALL for (int j = 0; j < 4; ++j) Four::read(v[j], from + j * 9 * inputs + i);
        MASKWRIGHT_ALL for (int j = 0; j < 4; ++j)
            Four::write(turned + ((i + j) * 9 + tap) * kColumns + o,
                        Four::Vector{v[0][j], v[1][j], v[2][j], v[3][j]});
      }
    }
  }
}

template <int kWidth>
MASKWRIGHT_INLINE void take_weights(const Winograd& job, int input, int output, Scratch& s) {
  using V = Vectors<kWidth>;
  const WinogradShape& shape = job.shape;
  if (!job.backward)
    turn(job.weight + int64_t{output} * 9 * shape.inputs + input, shape.inputs, s.turned);
  const int64_t step = job.backward ? -shape.outputs : kColumns;  // From tap to tap.
  for (int k = 0; k < kDepth; ++k) {
    const float* taps = job.backward
                            ? job.weight + (int64_t{input + k} * 9 + 8) * shape.outputs + output
                            : s.turned + k * 9 * kColumns;
    for (int c = 0; c < kColumns; c += kWidth) {
      typename V::Vector in[9], out[kPoints];
      MASKWRIGHT_ALL for (int tap = 0; tap < 9; ++tap) {
        V::read(in[tap], taps + tap * step + c);
        __builtin_prefetch(taps + (tap - 18) * step + c);
      }
      V::transform(kOfWeight, in, out);
      MASKWRIGHT_ALL for (int p = 0; p < kPoints; ++p) V::write(s.right.at(p, k, c), out[p]);
    }
  }
}

template <int kWidth>
MASKWRIGHT_INLINE void write_tile(const Winograd& job, int tile, int output, int row, Scratch& s) {
  using V = Vectors<kWidth>;
  const Corner corner(job.shape, tile);
  for (int c = 0; c < kColumns; c += kWidth) {
    typename V::Vector in[kPoints], out[16], bias{}, added{};
    MASKWRIGHT_ALL for (int p = 0; p < kPoints; ++p) V::read(in[p], s.sums.at(p, row, c));
    V::transform(kToOutput, in, out);
    if (job.bias != nullptr) V::read(bias, job.bias + output + c);
    MASKWRIGHT_ALL for (int i = 0; i < 16; ++i) {
      const int64_t index = corner.index(job.shape, i / 4, i % 4);
      if (index < 0) continue;
      const int64_t offset = index * job.shape.outputs + output + c;
      if (job.residual != nullptr) V::read(added, job.residual + offset);
      out[i] += bias + added;
      if (job.rectify) out[i] = out[i] < 0 ? typename V::Vector{} : out[i];
      V::write(job.output + offset, out[i]);
    }
  }
}

int tile_blocks(const WinogradShape& shape) {
  const int fewest = (shape.tiles() + kRows - 1) / kRows;
  return fewest > 1 ? fewest + fewest % 2 : 1;
}

template <int kWidth>
MASKWRIGHT_INLINE void run_block(const Winograd& job, int block, Scratch& s) {
  using V = Vectors<kWidth>;
  const WinogradShape& shape = job.shape;
  const int output = peel(block, shape.outputs / kColumns) * kColumns;
  const int first = share(shape.tiles(), block, tile_blocks(shape));
  const int rows = share(shape.tiles(), block + 1, tile_blocks(shape)) - first;
  for (int input = 0; input < shape.inputs; input += kDepth) {
    take_weights<kWidth>(job, input, output, s);
    for (int row = 0; row < rows; ++row)
      V::take_tile(kOfInput, shape, first + row, job.input + input, shape.inputs, s.left, row);
    for (int p = 0; p < kPoints; ++p)
      V::multiply({s.left.at(p, 0, 0), kDepth, 1, kDepth, s.right.at(p, 0, 0), s.sums.at(p, 0, 0),
                   input > 0},
                  0, rows);
  }
  for (int row = 0; row < rows; ++row) write_tile<kWidth>(job, first + row, output, row, s);
}

template <int kWidth>
MASKWRIGHT_INLINE void run_block(const WinogradWeightGradient& job, int block, Scratch& s) {
  using V = Vectors<kWidth>;
  static_assert(kGradientRows == kDepth, "the left planes serve both ways");
  const WinogradShape& shape = job.shape;
  const int input = peel(block, shape.inputs / kColumns) * kColumns;
  const int output = peel(block, shape.outputs / kGradientRows) * kGradientRows;
  const int first = share(shape.tiles(), block, job.slices);
  const int end = share(shape.tiles(), block + 1, job.slices);
  for (int tile = first; tile < end; tile += kDepth) {
    const int depth = std::min(kDepth, end - tile);
    for (int k = 0; k < depth; ++k) {
      V::take_tile(kOfGradient, shape, tile + k, job.gradient + output, shape.outputs, s.left, k);
      V::take_tile(kOfInput, shape, tile + k, job.input + input, shape.inputs, s.right, k);
    }
    for (int p = 0; p < kPoints; ++p)
      V::multiply({s.left.at(p, 0, 0), 1, kGradientRows, depth, s.right.at(p, 0, 0),
                   s.sums.at(p, 0, 0), tile > first},
                  0, kGradientRows);
  }
  for (int row = 0; row < kGradientRows; ++row) {
    float* taps =
        job.parts + (int64_t{block} * shape.outputs + output + row) * 9 * shape.inputs + input;
    for (int c = 0; c < kColumns; c += kWidth) {
      typename V::Vector in[kPoints], out[9];
      MASKWRIGHT_ALL for (int p = 0; p < kPoints; ++p) V::read(in[p], s.sums.at(p, row, c));
      V::transform(kToWeight, in, out);
      MASKWRIGHT_ALL for (int tap = 0; tap < 9; ++tap)
          V::write(taps + tap * shape.inputs + c, out[tap]);
    }
  }
}

#ifdef __x86_64__
template <typename Job>
__attribute__((target("avx512f,avx512vl,fma"))) void run_wide(const Job& job, int block,
                                                              Scratch& s) {
  run_block<16>(job, block, s);
}

template <typename Job>
__attribute__((target("avx2,fma"))) void run_narrow(const Job& job, int block, Scratch& s) {
  run_block<8>(job, block, s);
}
#endif

template <typename Job>
void run_blocks([[maybe_unused]] const Job& job, [[maybe_unused]] int count) {
#ifdef __x86_64__
  const auto run = job.shape.wide ? run_wide<Job> : run_narrow<Job>;
  parallel_for(count, [&](int64_t block) { run(job, static_cast<int>(block), own_scratch()); });
#endif
}

}  // namespace

template <>
void run_cpu(const Winograd& kernel) {
  run_blocks(kernel, tile_blocks(kernel.shape) * (kernel.shape.outputs / kColumns));
}

template <>
void run_cpu(const WinogradWeightGradient& kernel) {
  run_blocks(kernel, kernel.slices * (kernel.shape.outputs / kGradientRows) *
                         (kernel.shape.inputs / kColumns));
}

}  // namespace maskwright::kernels
