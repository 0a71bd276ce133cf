#pragma once

#include <maskwright/core/ops/kernels/cuda_support.cuh>
#include <maskwright/core/ops/kernels/hopper/instructions.cuh>

// What the warps of a block agree on: which tiles they take, and what is where in shared memory.
namespace maskwright::kernels::hopper {

inline constexpr int kTileRows = 128;
inline constexpr int kDepthBytes = TiledConvolution::kInputBytes;
inline constexpr int kMultiplyingWarps = 8;
inline constexpr int kGroup = 32;  // Outputs, of which a thread finishes eight in each of two rows.
inline constexpr int kBoxColumns = 64;  // Of a residual or a gate: one swizzled row.
inline constexpr int kBoxBytes = kTileRows * kDepthBytes;
inline constexpr int kAlignment = 1024;
inline constexpr int kFollowerGroupBytes = kGroup * TiledConvolution::Follower::kInputs * 2;

struct Maps {
  CUtensorMap pixels[2], weights[2], residual, gate;
};

/// Worked out on the host. Places in shared memory count from the ring of stages.
struct Layout {
  int height, width, rows;  // Of the grid of pixels that tiles are cut from.
  int across;               // Tiles of the same pixels.
  int tiles_a_phase, tiles;
  int stages;
  int follower_at, barriers_at, bias_at;
  bool copies_residual, copies_gate;  // Through the ring. If not, each thread reads its own.
};

struct Tile {
  int row, column;
  int odd_y, odd_x;  // Which of every four pixels a convolution that spreads writes here.
};

/// A cluster of kBlocks takes that many tiles of the same outputs, and reads their weights once.
template <int kColumnCount, int kBlockCount, Operand kOperandType>
struct Tiling {
  static constexpr int kColumns = kColumnCount;
  static constexpr int kBlocks = kBlockCount;
  static constexpr Operand kOperand = kOperandType;
  static constexpr int kDepth = kDepthBytes / (kOperand == Operand::kBFloat16 ? 2 : 1);
  static constexpr int kStageBytes = kBoxBytes + kColumns * kDepthBytes;
  static constexpr int kBoxes = kColumns > kBoxColumns ? 2 : 1;  // That a stage holds.

  const TiledConvolution& job;
  const Layout& layout;
  uint32_t ring;
  int stage = 0;
  uint32_t phase = 0;

  __device__ uint32_t current() const { return ring + stage * kStageBytes; }
  __device__ uint32_t filled(int index) const { return ring + layout.barriers_at + 16 * index; }
  __device__ uint32_t emptied(int index) const { return filled(index) + 8; }
  __device__ void advance() {
    if (++stage < layout.stages) return;
    stage = 0;
    phase ^= 1;
  }
  __device__ void release(int index) const {
    if (threadIdx.x % 32 < kBlocks) arrive_at(emptied(index), threadIdx.x % 32);
  }

  __device__ int first_turn() const { return blockIdx.x / kBlocks; }
  __device__ int next_turn(int turn) const { return turn + gridDim.x / kBlocks; }

  /// The phase with the most taps comes first.
  __device__ Tile tile(int turn) const {
    int index = peel(turn, layout.tiles_a_phase);
    const int odd = layout.tiles > layout.tiles_a_phase ? 3 - turn : 0;
    if (job.backwards) index = layout.tiles_a_phase - 1 - index;
    const int column = peel(index, layout.across) * kColumns;
    return {(index * kBlocks + static_cast<int>(blockIdx.x % kBlocks)) * kTileRows, column, odd / 2,
            odd % 2};
  }

  /// Of the first product, along an axis.
  __device__ int taps(int odd) const { return job.spreads ? 1 + odd : job.first.side; }
};

}  // namespace maskwright::kernels::hopper
