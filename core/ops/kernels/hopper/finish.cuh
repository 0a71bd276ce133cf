#pragma once

#include <type_traits>

#include <maskwright/core/ops/kernels/convolution.h>
#include <maskwright/core/ops/kernels/hopper/float8.cuh>
#include <maskwright/core/ops/kernels/hopper/tiling.cuh>

// What a thread does with its share of a tile's sums: eight outputs of each group, in two rows.
namespace maskwright::kernels::hopper {

/// One of eight bf16 values.
__device__ inline float lane_of(const uint4& all, int lane) {
  const uint32_t pair = lane < 2 ? all.x : lane < 4 ? all.y : lane < 6 ? all.z : all.w;
  return __uint_as_float(lane % 2 == 0 ? pair << 16 : pair & 0xffff0000U);
}

/// Where a thread keeps that lane of a group, in the first or second of its rows.
__device__ constexpr int sum_at(int group, int half, int lane) {
  return 16 * group + lane / 2 * 4 + 2 * half + lane % 2;
}

/// The tensor cores give thread q the columns 8 j + 2 q + e of a group. Putting output 8 q + 2 j +
/// e in that column makes its eight neighbours. This order is its own inverse.
__device__ inline int reordered(int column) {
  return column / kGroup * kGroup + column % 8 / 2 * 8 + column % kGroup / 8 * 2 + column % 2;
}

__device__ inline int own_row(int half) {
  return threadIdx.x / 32 * 16 + half * 8 + threadIdx.x % 32 / 4;
}

/// Brings the biases and the follower's weights into shared memory, for all tiles.
__device__ inline void load_constants(const TiledConvolution& job, const Layout& layout,
                                      uint32_t ring) {
  constexpr int kLoaders = 32 * kMultiplyingWarps;
  constexpr int kPairs = TiledConvolution::Follower::kInputs / 2;
  const TiledConvolution::Follower& follower = job.follower;
  const auto pair_of = [](const void* values, int i) {
    return values != nullptr ? static_cast<const __nv_bfloat162*>(values)[i] : __nv_bfloat162{};
  };
  const auto put = [](uint32_t address, __nv_bfloat162 pair) {
    write_shared(address, *reinterpret_cast<const uint32_t*>(&pair));
  };
  // For each group of outputs, four blocks of 32 swizzled rows.
  const int pair = threadIdx.x % kPairs;
  for (int group = 0; group * kGroup < follower.outputs; ++group) {
    const auto* from = static_cast<const uint32_t*>(follower.weight) + reordered(2 * pair) / 2;
    const uint32_t to = ring + layout.held_at + group * kFollowerGroupBytes +
                        pair / 32 * kGroup * kDepthBytes + pair % 4 * 4;
    each_lane<kGroup / 2>([&](unsigned i) {
      const unsigned row = 2 * i + threadIdx.x / kPairs % 2;
      const int output = min(group * kGroup + reordered(row), follower.outputs - 1);
      copy_word(to + row * kDepthBytes + 16 * (pair % 32 / 4 ^ row % 8), from + output * kPairs);
    });
  }
  if (job.first.bias != nullptr) {
    for (int i = threadIdx.x; i < job.outputs / 2; i += kLoaders)
      put(ring + layout.bias_at + 4 * i, pair_of(job.first.bias, i) + pair_of(job.second.bias, i));
  }
  if (threadIdx.x < follower.outputs / 2)
    put(ring + layout.bias_at + 2 * job.outputs + 4 * threadIdx.x,
        pair_of(follower.bias, threadIdx.x));
  await_words();
  fence_shared();
  asm volatile("bar.sync 1, %0;" ::"n"(kLoaders) : "memory");
}

template <typename Tiling>
struct Finish {
  static constexpr int kSums = Tiling::kColumns / 2;
  static constexpr int kGroups = Tiling::kColumns / kGroup;
  using Word = std::conditional_t<(Tiling::kColumns < SignBits::kBlock), uint16_t, uint32_t>;
  static constexpr int kWordBits = 8 * sizeof(Word);
  static constexpr int kWords = kGroups * kLanes / kWordBits;  // Of a row's bits.
  using Sums = float[kSums];

  Tiling& tiling;
  const TiledConvolution& job = tiling.job;
  const Layout& layout = tiling.layout;
  int column = 0;                    // The first of this thread's.
  int rows[2] = {}, coarse[2] = {};  // In the output, or -1, and in a coarse residual.
  uint32_t open[2][kWords] = {};
  float moments[2][kGroups] = {};

  /// Comes before the product, which hides what it reads.
  __device__ void begin(const Tile& tile) {
    column = tile.column + threadIdx.x % 4 * kLanes;
    each_lane<2>([&](int half) {
      const int row = tile.row + own_row(half);
      rows[half] = row;
      if (Tiling::kAll && (job.spreads || job.coarse_residual)) {
        int line = row;
        const int x = peel(line, layout.width);
        coarse[half] = line / 2 * (layout.width / 2) + x / 2;
        if (job.spreads) rows[half] = (2 * line + tile.odd_y) * job.width + 2 * x + tile.odd_x;
      }
      if (Tiling::kStrips) {
        int line = row;
        const int x = peel(line, layout.width);
        rows[half] = x < job.width ? line * job.width + x : -1;
      }
      if (row >= layout.rows) rows[half] = coarse[half] = -1;
      if (job.gate_bits == nullptr || rows[half] < 0) return;
      each_lane<kWords>([&](int word) {
        open[half][word] = __ldg(static_cast<const Word*>(job.gate_bits) + word_at(half, word));
      });
    });
  }

  __device__ void end(Sums& sums) {
    if (Tiling::kOperand != Operand::kBFloat16) {
      const float factor = job.factors[0] * job.factors[1];
      each_lane<kSums>([&](int i) { sums[i] *= factor; });
    }
    if (Tiling::kMoments && job.moments != nullptr && job.weigher == nullptr) {
      each_lane<kGroups>([&](int group) {
        add_moments(sums, group,
                    [&](int half, int lane) { return sums[sum_at(group, half, lane)]; });
      });
    }
    if (job.first.bias != nullptr)
      each_lane<kGroups>([&](int group) { add_bias(sums, group, column + group * kGroup); });
    const auto add = [](float& sum, float added) { sum += added; };
    const auto pass = [](float& sum, float x) { sum = x > 0 ? sum : 0; };
    if (!Tiling::kStrips && layout.copies_residual) {
      combine_copied(sums, add);
    } else if ((Tiling::kAll || Tiling::kStrips) && job.residual != nullptr) {
      const int from[2] = {job.coarse_residual ? coarse[0] : rows[0],
                           job.coarse_residual ? coarse[1] : rows[1]};
      combine(sums, job.residual, from, add);
    }
    if (Tiling::kAll && layout.copies_gate && job.gate != nullptr) {
      combine_copied(sums, pass);
    } else if ((Tiling::kAll || Tiling::kStrips) && job.gate != nullptr) {
      combine(sums, job.gate, rows, pass);
    } else if (job.gate_bits != nullptr) {
      each_bit([&](int half, int word, int bit, int at) {
        if ((open[half][word] >> bit & 1) == 0) sums[at] = 0;
      });
    }
    if (Tiling::kMoments && job.weigher != nullptr) {
      each_copied(sums, [&](int group, const uint4(&values)[2]) {
        add_moments(sums, group, [&](int half, int lane) { return lane_of(values[half], lane); });
      });
    }
    if (job.bits != nullptr) write_bits(sums);
    if (Tiling::kAll && Tiling::kOperand != Operand::kWideFloat8 && job.largest != nullptr)
      job.rounded != nullptr ? write_rounded(sums) : note_largest(sums);

    uint32_t pairs[kSums / 2];
    round(sums, job.rectify, pairs);
    if (job.output != nullptr) {
      each_lane<2 * kGroups>([&](int i) {
        write(pairs, i % kGroups, i / kGroups, job.output, job.outputs,
              column + i % kGroups * kGroup);
      });
    }
    if constexpr (Tiling::kFollows) {
      follow(pairs);
      if (Tiling::kOperand == Operand::kBFloat16 && job.own.logits != nullptr)
        write_own_logits(pairs);
    }
  }

  /// After the last tile. A block's tiles all have the same columns if it sums moments.
  __device__ void write_moments() const {
    each_lane<2 * kGroups>([&](int i) {
      atomicAdd(job.moments + i % 2 * job.outputs + column + i / 2 * kGroup + threadIdx.x % 32 / 4,
                moments[i % 2][i / 2]);
    });
  }

  __device__ int64_t word_at(int half, int word) const {
    return SignBits::byte_at(int64_t{rows[half]} * job.outputs + column) / sizeof(Word) + 4 * word;
  }

  template <typename Visit>
  __device__ static void each_bit(const Visit& visit) {
    each_lane<2 * kWords>([&](int i) {
      each_lane<kWordBits>([&](int bit) {
        visit(i % 2, i / 2, bit, sum_at(i / 2 * 4 + bit / kLanes, i % 2, bit % kLanes));
      });
    });
  }

  __device__ void write_bits(const Sums& sums) const {
    uint32_t above[2][kWords] = {};
    each_bit([&](int half, int word, int bit, int at) {
      if (sums[at] > 0) above[half][word] |= 1U << bit;
    });
    each_lane<2 * kWords>([&](int i) {
      if (rows[i % 2] >= 0)
        static_cast<Word*>(job.bits)[word_at(i % 2, i / 2)] = above[i % 2][i / 2];
    });
  }

  __device__ void note_largest(const Sums& sums) const {
    float largest = 0;
    each_lane<kSums>([&](int i) { largest = fmaxf(largest, fabsf(sums[i])); });
    const unsigned in_warp = __reduce_max_sync(kWholeWarp, __float_as_uint(largest));
    if (threadIdx.x % 32 == 0) atomicMax(reinterpret_cast<unsigned*>(job.largest), in_warp);
  }

  __device__ void write_rounded(const Sums& sums) const {
    const float scale = scale_for(*job.largest, false);
    if (rows[0] == 0 && column == 0) *job.rounded_factor = 1 / scale;
    each_lane<2 * kGroups>([&](int i) {
      const int half = i / kGroups;
      const auto two = [&](int lane) {
        const float* pair = &sums[sum_at(i % kGroups, half, lane)];
        return two_bytes(scale * pair[0], scale * pair[1], false);
      };
      if (rows[half] < 0) return;
      static_cast<uint2*>(job.rounded)[(int64_t{rows[half]} * job.outputs + column) / kLanes +
                                       i % kGroups * (kGroup / kLanes)] = {two(0) | two(2) << 16,
                                                                           two(4) | two(6) << 16};
    });
  }

  /// The eight threads of a column trade halves until each has the total of one lane.
  template <typename Factor>
  __device__ void add_moments(const Sums& sums, int group, const Factor& factor) {
    each_lane<2>([&](int i) {
      Lanes parts;
      each_lane([&](int lane) {
        const float a = sums[sum_at(group, 0, lane)];
        const float b = sums[sum_at(group, 1, lane)];
        parts[lane] = i == 0 ? a + b : a * factor(0, lane) + b * factor(1, lane);
      });
      const auto trade = [&]<int kKept>() {
        const bool upper = (threadIdx.x & 4 * kKept) != 0;
        each_lane<kKept>([&](int k) {
          const float given = upper ? parts[k] : parts[k + kKept];
          parts[k] =
              (upper ? parts[k + kKept] : parts[k]) + __shfl_xor_sync(kWholeWarp, given, 4 * kKept);
        });
      };
      trade.template operator()<4>();
      trade.template operator()<2>();
      trade.template operator()<1>();
      moments[i][group] += parts[0];
    });
  }

  template <int kCount>
  __device__ void add_bias(float (&sums)[kCount], int group, int first) const {
    const uint4 bias = read_shared(tiling.ring + layout.bias_at + 2 * first);
    each_lane<2 * kLanes>(
        [&](int i) { sums[sum_at(group, i % 2, i / 2)] += lane_of(bias, i / 2); });
  }

  /// Calls `change(sum, value)` with what the ring brings for each sum.
  template <typename Change>
  __device__ void combine_copied(Sums& sums, const Change& change) {
    each_copied(sums, [&](int group, const uint4(&values)[2]) {
      each_lane<2 * kLanes>(
          [&](int i) { change(sums[sum_at(group, i % 2, i / 2)], lane_of(values[i % 2], i / 2)); });
    });
  }

  /// Calls `visit(group, values of both rows)`.
  template <typename Visit>
  __device__ void each_copied(Sums& sums, const Visit& visit) {
    constexpr int kGroupsAStage = Tiling::kBoxes * kBoxColumns / kGroup;
    each_lane<kGroups / kGroupsAStage>([&](int part) {
      wait_for(tiling.filled(tiling.stage), tiling.phase);
      each_lane<kGroupsAStage>([&](int group) {
        uint4 values[2];
        each_lane<2>([&](int half) {
          const int row = own_row(half);
          const int chunk = (group % 2 * 4 + threadIdx.x % 4) ^ row % 8;
          values[half] = read_shared(tiling.current() + group / 2 * kBoxBytes + row * kDepthBytes +
                                     16 * chunk);
        });
        visit(part * kGroupsAStage + group, values);
      });
      // Without this the copy engine may overwrite the stage before the reads above are done.
      pin(sums);
      if (Tiling::kMoments) pin(moments[1]);
      fence_shared();
      __syncwarp();
      tiling.release(tiling.stage);
      tiling.advance();
    });
  }

  /// The same with two rows of a map in global memory.
  template <typename Change>
  __device__ void combine(Sums& sums, const void* map, const int (&from)[2],
                          const Change& change) const {
    each_lane<2>([&](int half) {
      const uint4* row = static_cast<const uint4*>(map) +
                         (int64_t{max(from[half], 0)} * job.outputs + column) / kLanes;
      uint4 values[kGroups];
      each_lane<kGroups>([&](int group) { values[group] = row[group * kGroup / kLanes]; });
      each_lane<kGroups * kLanes>([&](int i) {
        change(sums[sum_at(i / kLanes, half, i % kLanes)], lane_of(values[i / kLanes], i % kLanes));
      });
    });
  }

  template <int kCount>
  __device__ static void round(const float (&sums)[kCount], bool rectify, uint32_t* pairs) {
    const __nv_bfloat162 least = __float2bfloat162_rn(rectify ? 0 : -INFINITY);
    each_lane<kCount / 2>([&](int i) {
      const __nv_bfloat162 pair =
          __hmax2_nan(__floats2bfloat162_rn(sums[2 * i], sums[2 * i + 1]), least);
      pairs[i] = *reinterpret_cast<const uint32_t*>(&pair);
    });
  }

  __device__ void write(const uint32_t* pairs, int group, int half, void* map, int channels,
                        int first) const {
    if (rows[half] < 0) return;
    const uint32_t* own = pairs + sum_at(group, half, 0) / 2;
    static_cast<uint4*>(map)[(int64_t{rows[half]} * channels + first) / kLanes] = {own[0], own[2],
                                                                                   own[4], own[6]};
  }

  /// A tile's columns are one of the four pixels that each row becomes.
  __device__ void write_own_logits(const uint32_t (&pairs)[kSums / 2]) const {
    const OwnLogits& own = job.own;
    each_lane<2>([&](int half) {
      int roi = max(rows[half], 0);
      const int pixel = peel(roi, own.side * own.side);
      const int64_t label = __ldg(own.labels + roi);
      const float* weight = own.weight + label * Tiling::kColumns + column % Tiling::kColumns;
      float sum = 0;
      each_lane<kGroups>([&](int group) {
        const Lanes factors = load<float>(weight, group * kGroup);
        const uint32_t* values = pairs + sum_at(group, half, 0) / 2;
        each_lane([&](int lane) {
          sum += factors[lane] * lane_of({values[0], values[2], values[4], values[6]}, lane);
        });
      });
      sum += __shfl_xor_sync(kWholeWarp, sum, 1);
      sum += __shfl_xor_sync(kWholeWarp, sum, 2);
      if (threadIdx.x % 4 != 0 || rows[half] < 0) return;
      own.logits[roi * 4 * own.side * own.side +
                 place_of_quarter(4 * pixel + column / Tiling::kColumns, own.side)] =
          sum + own.bias[label];
    });
  }

  /// The rounded sums lie in the registers just as the tensor cores want their left side.
  __device__ void follow(const uint32_t (&pairs)[kSums / 2]) const {
    const TiledConvolution::Follower& follower = job.follower;
    for (int group = 0; group * kGroup < follower.outputs; ++group) {
      const uint32_t weights = tiling.ring + layout.held_at + group * kFollowerGroupBytes;
      float sums[kGroup / 2] = {};
      pin(sums);
      begin_products();
      each_lane<kSums / 8>([&](int k) {
        multiply_held(sums, pairs + 4 * k,
                      matrix_at(weights + k / 4 * kGroup * kDepthBytes) + k % 4 * 2, k);
      });
      commit_products();
      await_products<0>();
      pin(sums);
      const int first = column + group * kGroup;
      if (first < follower.outputs) {
        add_bias(sums, 0, job.outputs + first);
        uint32_t rounded[kGroup / 4];
        round(sums, follower.rectify, rounded);
        each_lane<2>(
            [&](int half) { write(rounded, 0, half, follower.output, follower.outputs, first); });
      }
      __syncwarp();
    }
  }
};

}  // namespace maskwright::kernels::hopper
