#pragma once

#include <maskwright/core/ops/kernels/hopper/ring.cuh>

// What the warps of a block agree on: which tiles they take, and what is where in shared memory.
namespace maskwright::kernels::hopper {

inline constexpr int kGroup = 32;  // Outputs, of which a thread finishes eight in each of two rows.
inline constexpr int kBoxColumns = 64;  // Of a residual or a gate: one swizzled row.
inline constexpr int kFollowerGroupBytes = kGroup * TiledConvolution::Follower::kInputs * 2;

struct Maps {
  CUtensorMap pixels[2], weights[2], residual, gate;
};

/// Worked out on the host. Places in shared memory count from the ring of stages.
struct Layout {
  int height, width, rows;  // Of the grid of pixels that tiles are cut from.
  int first_row;            // Of this launch.
  int spacing;              // Of its tiles; above 1 for a sample.
  int across;               // Tiles of the same pixels.
  int tiles_a_phase, tiles;
  int stages;
  int held_at;  // Weights that serve all tiles.
  int barriers_at, bias_at;
  bool copies_residual, copies_gate;  // Through the ring. If not, each thread reads its own.
};

struct Tile {
  int row, column;
  int odd_y, odd_x;  // Which of every four pixels a convolution that spreads writes here.
};

/// What a kernel can do beside a bias, a copied residual, ReLU and bits. Code that is never reached
/// still costs a layer that waits for memory a twentieth of its time.
enum class Extras { kNone, kFollower, kMoments, kAll, kStrips };

/// A cluster of kBlocks takes that many tiles of the same outputs, and reads their weights once.
template <int kColumns, int kBlocks, Operand kOperandType, Extras kExtras>
struct Tiling : Ring<kColumns, kBlocks> {
  static constexpr Operand kOperand = kOperandType;
  static constexpr int kDepth = kDepthBytes / (kOperand == Operand::kBFloat16 ? 2 : 1);
  static constexpr int kBoxes = kColumns > kBoxColumns ? 2 : 1;  // That a stage holds.

  static constexpr bool kStrips = kExtras == Extras::kStrips;
  static constexpr bool kAll = kExtras == Extras::kAll;
  static constexpr bool kMoments = kAll || kExtras == Extras::kMoments;
  static constexpr bool kFollows =
      (kAll || kExtras == Extras::kFollower) && kColumns == TiledConvolution::Follower::kInputs;

  const TiledConvolution& job;
  const Layout& layout;

  __device__ int first_turn() const { return blockIdx.x / kBlocks; }
  __device__ int next_turn(int turn) const { return turn + gridDim.x / kBlocks; }

  /// The phase with the most taps comes first.
  __device__ Tile tile(int turn) const {
    int index = peel(turn, layout.tiles_a_phase);
    const int odd = layout.tiles > layout.tiles_a_phase ? 3 - turn : 0;
    if (job.backwards) index = layout.tiles_a_phase - 1 - index;
    const int column = peel(index, layout.across) * kColumns;
    return {
        layout.first_row +
            (index * layout.spacing * kBlocks + static_cast<int>(blockIdx.x % kBlocks)) * kTileRows,
        column, odd / 2, odd % 2};
  }

  /// Of the first product, along an axis.
  __device__ int taps(int odd) const { return job.spreads ? 1 + odd : job.first.side; }
};

}  // namespace maskwright::kernels::hopper
