#include <algorithm>

#include <maskwright/core/onnx/rules.h>
#include <maskwright/core/onnx/selection.h>

namespace maskwright::exporting {
namespace {

constexpr float kTakenScore = -65000;  // Below even an empty slot's.
constexpr float kLeastRank = 0.5F;

/// [rows, classes, count]. NMS is given count - i for box i instead of its score. That settles
/// ties, whose order TensorRT leaves open, and tells the box from what the plugin returns.
Value ranks(Builder& b, const Candidates& c) {
  std::vector<float> descending(c.count);
  for (int64_t i = 0; i < c.count; ++i) descending[i] = static_cast<float>(c.count - i);
  Value members = b.reshape(c.valid, {c.rows, 1, c.count});
  if (c.classes > 1) {
    const Value category = b.reshape(c.category, {c.rows, 1, c.count});
    members = b.op("And", {b.op("Equal", {category, b.range({1, c.classes, 1})}), members});
  }
  return b.op("Where", {members, b.floats(descending, {1, 1, c.count}), b.scalar(0)});
}

// Each of the next two returns a fixed number of distinct places in [rows, 2 count], flattened:
// those of the kept boxes, and for the slots that remain, places in the second half of a row.

Value standard_nms(Builder& b, const Candidates& c, float iou, int64_t limit) {
  // One line of (row, class, box) for each box kept.
  const Value kept =
      b.op("NonMaxSuppression", {b.reshape(c.boxes, {c.rows, c.count, 4}), ranks(b, c),
                                 b.ints({limit}), b.floats({iou}), b.floats({kLeastRank})});
  Ints unused;
  for (int64_t i = 0; i < c.count; ++i) unused.insert(unused.end(), {0, 0, c.count + i});
  const Value rows =
      b.op("Mul", {b.reshape(b.row_range(c.rows), {c.rows, 1, 1}), b.ints({1, 0, 0})});
  const Value spare = b.reshape(b.op("Add", {rows, b.ints(unused, {c.count, 3})}), {-1, 3});
  const Value lines =
      b.gather(b.concat({kept, spare}, 0), b.reshape(b.row_range(c.rows * c.count), {-1}));
  const Value first = b.op("Mul", {b.gather(lines, b.index(0), 1), b.index(2 * c.count)});
  return b.op("Add", {first, b.gather(lines, b.index(2), 1)});
}

Value efficient_nms(Builder& b, const Candidates& c, float iou, int64_t limit) {
  const Value scores = b.op("Transpose", {ranks(b, c)}, {{"perm", Ints{0, 2, 1}}});
  const Values outputs =
      b.node("EfficientNMS_TRT", {b.reshape(c.boxes, {c.rows, c.count, 4}), scores},
             {{"plugin_version", "1"},
              {"score_threshold", kLeastRank},
              {"iou_threshold", iou},
              {"max_output_boxes", limit},
              {"background_class", int64_t{-1}},
              {"score_activation", int64_t{0}},
              {"box_coding", int64_t{0}}},
             {Type::kInt32, Type::kFloat, Type::kFloat, Type::kInt32}, kPluginDomain);
  const Value slot = b.range({1, limit});
  const Value used = b.op("Less", {slot, b.cast(outputs[0], Type::kInt64)});
  const Value box = b.op("Sub", {b.index(c.count), b.cast(outputs[2], Type::kInt64)});
  const Value place = b.op("Where", {used, box, b.op("Add", {slot, b.index(c.count)})});
  return b.reshape(b.op("Add", {place, b.row_range(c.rows, 2 * c.count)}), {-1});
}

/// [rows, count, count]: 1 where box i, if it is kept, suppresses box j.
Value threats(Builder& b, const Candidates& c, float iou) {
  // A number of each box, down the columns and along the rows.
  const auto pairs = [&](const std::string& kind, const Value& x) {
    return b.op(kind, {b.reshape(x, {c.rows, c.count, 1}), b.reshape(x, {c.rows, 1, c.count})});
  };
  // A dropped box shrinks to a point, which overlaps nothing.
  const Value boxes = b.op("Where", {b.reshape(c.valid, {-1, 1}), c.boxes, b.scalar(0)});
  Values sides;
  Values shared_sides;
  for (const int axis : {0, 1}) {
    const Value low = b.slice(boxes, 1, axis, axis + 1);
    const Value high = b.slice(boxes, 1, axis + 2, axis + 3);
    sides.push_back(b.op("Sub", {high, low}));
    shared_sides.push_back(b.op("Sub", {pairs("Min", high), pairs("Max", low)}));
  }
  shared_sides[0] = b.op("Relu", {shared_sides[0]});
  // The IoU passes t where the shared area passes t / (1 + t) of the sum of the areas.
  const Value needed = b.op("Mul", {b.op("Mul", sides), b.scalar(iou / (1 + iou))});
  Value hit = b.op("Greater", {b.op("Mul", shared_sides), pairs("Add", needed)});
  hit = b.op("And", {hit, b.op("Less", {b.range({1, c.count, 1}), b.range({1, 1, c.count})})});
  if (c.classes > 1) hit = b.op("And", {hit, pairs("Equal", b.cast(c.category, Type::kFloat))});
  return b.cast(hit, Type::kFloat);
}

/// Greedy NMS keeps the one set of boxes in which a box is kept just if no better kept box overlaps
/// it. Each round applies that rule to the last round's guess, and settles one more link of every
/// chain (Zheng et al., "Cluster-NMS", 2020).
Value suppress_by_rounds(Builder& b, const Candidates& c, float iou) {
  const Value matrix = threats(b, c, iou);
  Value kept = b.reshape(b.cast(c.valid, Type::kFloat), {c.rows, 1, c.count});
  for (int64_t round = 0; round < std::min<int64_t>(kSuppressionRounds, c.count); ++round) {
    kept =
        b.op("HardSigmoid", {b.op("MatMul", {kept, matrix})}, {{"alpha", -1.0F}, {"beta", 1.0F}});
  }
  return b.op("And", {b.op("Greater", {b.reshape(kept, {-1}), b.scalar(0.5F)}), c.valid});
}

}  // namespace

Ranked top_k(Builder& b, Value scores, int64_t rows, int64_t length, int64_t k) {
  const int64_t real = std::min(k, length);
  Values values;
  Values indices;
  // More than TensorRT selects at once are taken in passes, each striking out what it took.
  for (int64_t taken = 0; taken < real; taken += kMaxTopK) {
    if (taken > 0) {
      scores =
          b.op("ScatterElements", {scores, indices.back(), b.filled(kTakenScore, rows, kMaxTopK)},
               {{"axis", int64_t{1}}});
    }
    const Values best = b.node("TopK", {scores, b.ints({std::min(kMaxTopK, real - taken)})},
                               {{"axis", int64_t{1}}}, {Type::kFloat, Type::kInt64});
    values.push_back(best[0]);
    indices.push_back(best[1]);
  }
  if (k > real) {
    values.push_back(b.filled(kEmptyScore, rows, k - real));
    indices.push_back(b.cast(b.filled(0, rows, k - real), Type::kInt64));
  }
  return {b.concat(values, 1), b.concat(indices, 1)};
}

Value survivors(Builder& b, const Candidates& candidates, float iou, int64_t limit, NmsKind kind,
                GraphKind graph) {
  if (graph == GraphKind::kStatic) return suppress_by_rounds(b, candidates, iou);
  const int64_t rows = candidates.rows;
  const int64_t count = candidates.count;
  limit = std::min(limit, count);
  const bool standard = kind == NmsKind::kStandard;
  const Value kept = (standard ? standard_nms : efficient_nms)(b, candidates, iou, limit);
  const auto list = [&](float number, int64_t each) {
    return b.reshape(b.filled(number, rows, each), {-1});
  };
  const Value marks =
      b.op("ScatterElements", {list(0, 2 * count), kept, list(1, standard ? count : limit)});
  const Value halves = b.reshape(marks, {rows, 2 * count});
  return b.op("Greater", {b.reshape(b.slice(halves, 1, 0, count), {-1}), b.scalar(0)});
}

}  // namespace maskwright::exporting
