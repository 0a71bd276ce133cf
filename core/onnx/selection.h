#pragma once

#include <maskwright/core/onnx/builder.h>
#include <maskwright/core/onnx/nms_kind.h>

/// Top-k and NMS with shapes that do not depend on the data.
namespace maskwright::exporting {

/// The score of an empty slot: below any real one, and finite even in FP16.
inline constexpr float kEmptyScore = -60000;

struct Ranked {
  Value scores;
  Value indices;  // Within the row.
};

/// The k best of each row of `scores` [rows, length], best first, as [rows, k]. Slots past `length`
/// have kEmptyScore and index 0.
Ranked top_k(Builder& b, Value scores, int64_t rows, int64_t length, int64_t k);

/// What enters NMS: in each of `rows` separate sets, `count` boxes, best first.
struct Candidates {
  int64_t rows = 0;
  int64_t count = 0;
  Value boxes;  // [rows * count, 4]
  Value valid;  // bool [rows * count]: false for a box that is dropped.
  int64_t classes = 1;
  Value category;  // int64 [rows * count], from 0; needed for several classes.
};

/// The static graph's suppression is exact unless a box's fate hangs on a longer chain of boxes,
/// each of which overlaps the next. Being even, it then keeps a box too many and never one too few.
inline constexpr int kSuppressionRounds = 32;

/// bool [rows * count]: the boxes that NMS keeps. Those after a row's first `limit` may be left
/// out.
Value survivors(Builder& b, const Candidates& candidates, float iou, int64_t limit, NmsKind kind,
                GraphKind graph);

}  // namespace maskwright::exporting
