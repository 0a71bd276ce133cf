#pragma once

#include <algorithm>

#include <maskwright/core/ops/execution.h>

namespace maskwright::ops {

/// An order of slots in which those in use come first, and how many parts of it hold them.
struct Packing {
  Tensor slots;   // int64 [N * R]: the slot in each row.
  Tensor rows;    // int64 [N * R]: the row of each slot.
  Tensor used;    // int32: how many are in use.
  Tensor choice;  // int32: the first case that has room for them, for `run_one_of`.
  int64_t rows_a_case = 0;

  /// The first is half as large as the second.
  [[nodiscard]] int cases() const { return static_cast<int>((rows.numel() - 1) / rows_a_case + 2); }
  [[nodiscard]] int64_t rows_of(int index) const {
    return std::min(rows.numel(), index == 0 ? (rows_a_case + 1) / 2 : index * rows_a_case);
  }

  /// [N, R, ...] as [1, rows of that case, ...].
  [[nodiscard]] Tensor take(const Tensor& all, int index) const;
};

/// valid: bool [N, R]. More parts waste fewer rows, but each must be planned and captured.
[[nodiscard]] Packing pack(const Tensor& valid, int parts = 8);

}  // namespace maskwright::ops
