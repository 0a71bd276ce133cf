#include <algorithm>

#include <maskwright/core/onnx/rules.h>
#include <maskwright/core/onnx/selection.h>

namespace maskwright::exporting {
namespace {

constexpr float kTakenScore = -65000;  // Below even an empty slot's.
constexpr float kLeastRank = 0.5F;

Value filled(Builder& b, float number, const Ints& shape) {
  return b.op("Expand", {b.scalar(number), b.ints(shape)});
}

/// [rows, classes, count]. NMS is given count - i for box i instead of its score. That settles
/// ties, whose order TensorRT leaves open, and tells the box from what the plugin returns.
Value ranks(Builder& b, const Candidates& c) {
  std::vector<float> descending(c.count);
  for (int64_t i = 0; i < c.count; ++i) descending[i] = static_cast<float>(c.count - i);
  return b.op("Where", {c.members, b.floats(descending, {1, 1, c.count}), b.scalar(0)});
}

// Each of the next two returns a fixed number of distinct indices: those of the kept boxes among
// all rows * count, and for the slots that remain, indices past them.

Value standard_nms(Builder& b, const Candidates& c, float iou, int64_t limit) {
  const int64_t total = c.rows * c.count;
  // One line of (row, class, box) for each box kept.
  const Value kept =
      b.op("NonMaxSuppression", {b.reshape(c.boxes, {c.rows, c.count, 4}), ranks(b, c),
                                 b.ints({limit}), b.floats({iou}), b.floats({kLeastRank})});
  Ints spare;
  for (int64_t i = 0; i < total; ++i) spare.insert(spare.end(), {c.rows, 0, i});
  const Value lines = b.gather(b.concat({kept, b.ints(spare, {total, 3})}, 0), b.range({total}));
  const Value first = b.op("Mul", {b.gather(lines, b.index(0), 1), b.index(c.count)});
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
  const Value used = b.op("Less", {b.range({1, limit}), b.cast(outputs[0], Type::kInt64)});
  const Value box = b.op("Sub", {b.index(c.count), b.cast(outputs[2], Type::kInt64)});
  const Value kept = b.op("Add", {box, b.range({c.rows, 1}, c.count)});
  const Value spare = b.op("Add", {b.range({c.rows, limit}), b.index(c.rows * c.count)});
  return b.reshape(b.op("Where", {used, kept, spare}), {c.rows * limit});
}

}  // namespace

Ranked top_k(Builder& b, Value scores, int64_t rows, int64_t length, int64_t k) {
  const int64_t real = std::min(k, length);
  Values values;
  Values indices;
  // More than TensorRT selects at once are taken in passes, each striking out what it took.
  for (int64_t taken = 0; taken < real; taken += kMaxTopK) {
    if (taken > 0) {
      scores = b.op("ScatterElements",
                    {scores, indices.back(), filled(b, kTakenScore, {rows, kMaxTopK})},
                    {{"axis", int64_t{1}}});
    }
    const Values best = b.node("TopK", {scores, b.ints({std::min(kMaxTopK, real - taken)})},
                               {{"axis", int64_t{1}}}, {Type::kFloat, Type::kInt64});
    values.push_back(best[0]);
    indices.push_back(best[1]);
  }
  if (k > real) {
    values.push_back(filled(b, kEmptyScore, {rows, k - real}));
    indices.push_back(b.range({rows, k - real}, 0));
  }
  return {b.concat(values, 1), b.concat(indices, 1)};
}

Value survivors(Builder& b, const Candidates& candidates, float iou, int64_t limit, NmsKind kind) {
  limit = std::min(limit, candidates.count);
  const int64_t total = candidates.rows * candidates.count;
  const bool standard = kind == NmsKind::kStandard;
  const Value kept = (standard ? standard_nms : efficient_nms)(b, candidates, iou, limit);
  const Value ones = filled(b, 1, {standard ? total : candidates.rows * limit});
  const Value marks = b.op("ScatterElements", {filled(b, 0, {2 * total}), kept, ones});
  return b.op("Greater", {b.slice(marks, 0, 0, total), b.scalar(0)});
}

}  // namespace maskwright::exporting
