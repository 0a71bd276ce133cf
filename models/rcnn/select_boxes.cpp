#include <algorithm>

#include <maskwright/core/onnx/selection.h>
#include <maskwright/models/rcnn/select_boxes.h>

namespace maskwright::exporting {
namespace {

/// The two pairs of columns of [M, 4].
std::pair<Value, Value> halves(Builder& b, const Value& x) {
  return {b.slice(x, 1, 0, 2), b.slice(x, 1, 2, 4)};
}

struct Decoded {
  Value boxes;       // [M, 4], clipped to the input.
  Value short_side;  // [M]
};

/// centre, size: [M, 2]. deltas: [M, 4], already divided by their weights.
Decoded decode(Builder& b, const Value& centre, const Value& size, const Value& deltas, int height,
               int width) {
  const auto [shift, log_scale] = halves(b, deltas);
  const Value moved = b.op("Add", {b.op("Mul", {shift, size}), centre});
  const Value scale = b.op("Exp", {b.op("Min", {log_scale, b.scalar(kMaxLogScale)})});
  const Value reach = b.op("Mul", {b.op("Mul", {scale, size}), b.scalar(0.5F)});
  const Value corner = b.floats({static_cast<float>(width), static_cast<float>(height)}, {1, 2});
  const auto clip = [&](const Value& point) {
    return b.op("Min", {b.op("Max", {point, b.scalar(0)}), corner});
  };
  const Value low = clip(b.op("Sub", {moved, reach}));
  const Value high = clip(b.op("Add", {moved, reach}));
  const Value short_side =
      b.op("ReduceMin", {b.op("Sub", {high, low})}, {{"axes", Ints{1}}, {"keepdims", int64_t{0}}});
  return {b.concat({low, high}, 1), short_side};
}

/// Turns indices within each of `rows` rows of `length` into one list of indices into all rows.
Value flat_indices(Builder& b, const Value& indices, int64_t rows, int64_t length) {
  return b.reshape(b.op("Add", {indices, b.row_range(rows, length)}), {-1});
}

Value above(Builder& b, const Value& x, float threshold) {
  return b.op("Greater", {x, b.scalar(threshold)});
}

struct Best {
  Value boxes;    // [N, count, 4], zero in empty slots.
  Value scores;   // [N, count], kEmptyScore in empty slots.
  Value used;     // bool [N, count]
  Value indices;  // [N * count], into the candidates.
};

/// Each image's `count` best of its `length` candidates. scores, kept: [N * length].
Best best_kept(Builder& b, const Value& boxes, const Value& scores, const Value& kept,
               int64_t images, int64_t length, int64_t count) {
  const Value left = b.op("Where", {kept, scores, b.scalar(kEmptyScore)});
  const Ranked ranked = top_k(b, b.reshape(left, {images, length}), images, length, count);
  const Value indices = flat_indices(b, ranked.indices, images, length);
  const Value used = above(b, ranked.scores, kEmptyScore);
  const Value chosen =
      b.op("Where", {b.reshape(used, {images, count, 1}),
                     b.reshape(b.gather(boxes, indices), {images, count, 4}), b.scalar(0)});
  return {chosen, ranked.scores, used, indices};
}

/// Appends the centre and size of each anchor of a level.
void append_anchors(std::vector<float>& table, const AnchorLevel& level, const Ints& map_shape) {
  const auto centre = [&](int64_t cell) {
    return (static_cast<float>(cell) + level.offset) * static_cast<float>(level.stride);
  };
  for (int64_t y = 0; y < map_shape[2]; ++y) {
    for (int64_t x = 0; x < map_shape[3]; ++x) {
      for (const auto& [width, height] : level.sizes) {
        table.insert(table.end(), {centre(x), centre(y), width, height});
      }
    }
  }
}

/// [N, C, H, W] as [N, H * W * C], which is the order of the anchors.
Value by_anchor(Builder& b, const Shaped& map) {
  return b.reshape(b.op("Transpose", {map.value}, {{"perm", Ints{0, 2, 3, 1}}}),
                   {map.shape[0], -1});
}

int64_t anchor_count(const Shaped& logits) {
  return logits.shape[1] * logits.shape[2] * logits.shape[3];
}

}  // namespace

Values lower_propose(Builder& b, const std::vector<AnchorLevel>& anchor_levels,
                     const ProposalOptions& options, std::span<const Shaped> inputs, int64_t count,
                     NmsKind nms, GraphKind graph) {
  const int64_t levels = std::ssize(anchor_levels);
  const int64_t images = inputs[0].shape[0];

  // Every level gets the same number of slots, so that one NMS serves all levels and images.
  int64_t slots = 0;
  for (const Shaped& logits : inputs.first(levels)) slots = std::max(slots, anchor_count(logits));
  slots = std::min<int64_t>(slots, options.pre_nms_top_k);

  std::vector<float> table;
  Values level_scores;
  Values level_indices;
  Values level_deltas;
  int64_t anchors = 0;
  for (int64_t level = 0; level < levels; ++level) {
    const Shaped& logits = inputs[level];
    const Ranked ranked = top_k(b, by_anchor(b, logits), images, anchor_count(logits), slots);
    level_scores.push_back(ranked.scores);
    level_indices.push_back(b.op("Add", {ranked.indices, b.index(anchors)}));
    level_deltas.push_back(by_anchor(b, inputs[levels + level]));
    append_anchors(table, anchor_levels[level], logits.shape);
    anchors += anchor_count(logits);
  }
  const Value scores = b.reshape(b.concat(level_scores, 1), {-1});
  const Value indices = b.concat(level_indices, 1);
  const Value all_deltas = b.reshape(b.concat(level_deltas, 1), {-1, 4});
  const Value deltas = b.gather(all_deltas, flat_indices(b, indices, images, anchors));
  const auto [centre, size] =
      halves(b, b.gather(b.floats(table, {anchors, 4}), b.reshape(indices, {-1})));
  const Decoded decoded = decode(b, centre, size, deltas, options.height, options.width);

  const Value valid =
      b.op("And", {above(b, scores, kEmptyScore), above(b, decoded.short_side, options.min_size)});
  const Candidates candidates{
      .rows = images * levels, .count = slots, .boxes = decoded.boxes, .valid = valid};
  const Value kept = survivors(b, candidates, options.nms_iou, count, nms, graph);
  const Best best = best_kept(b, decoded.boxes, scores, kept, images, levels * slots, count);
  return {best.boxes, best.scores};
}

Values lower_detect(Builder& b, const DetectionOptions& options, std::span<const Shaped> inputs,
                    int64_t count, NmsKind nms, GraphKind graph) {
  const int64_t images = inputs[0].shape[0];
  const int64_t classes = inputs[2].shape[1] - 1;
  const int64_t pairs = inputs[0].shape[1] * classes;
  const int64_t slots = std::min<int64_t>(pairs, options.pre_nms_top_k);

  const Value softmax = b.op("Softmax", {inputs[2].value}, {{"axis", int64_t{1}}});
  const Value proposed = above(b, b.reshape(inputs[1].value, {-1, 1}), kEmptyScore);
  const Value pair_scores =
      b.op("Where", {proposed, b.slice(softmax, 1, 1, classes + 1), b.scalar(kEmptyScore)});
  const Ranked ranked = top_k(b, b.reshape(pair_scores, {images, pairs}), images, pairs, slots);
  const Value scores = b.reshape(ranked.scores, {-1});

  const Value pair = flat_indices(b, ranked.indices, images, pairs);
  const Value proposal = b.op("Div", {pair, b.index(classes)});
  const Value category = b.op("Sub", {pair, b.op("Mul", {proposal, b.index(classes)})});
  const Value labels = b.op("Add", {category, b.index(1)});
  const Value delta_row = b.op("Add", {b.op("Mul", {proposal, b.index(classes + 1)}), labels});
  const Value deltas = b.op("Div", {b.gather(b.reshape(inputs[3].value, {-1, 4}), delta_row),
                                    b.floats({options.weights.begin(), options.weights.end()})});

  const auto [low, high] = halves(b, b.gather(b.reshape(inputs[0].value, {-1, 4}), proposal));
  const Value size = b.op("Sub", {high, low});
  const Value centre = b.op("Add", {low, b.op("Mul", {size, b.scalar(0.5F)})});
  const Decoded decoded = decode(b, centre, size, deltas, options.height, options.width);

  const Value valid = b.op("And", {above(b, scores, options.score_threshold),
                                   above(b, decoded.short_side, kMinDetectionSize)});
  const Candidates candidates{.rows = images,
                              .count = slots,
                              .boxes = decoded.boxes,
                              .valid = valid,
                              .classes = classes,
                              .category = category};
  const Value kept = survivors(b, candidates, options.nms_iou, count, nms, graph);

  const Best best = best_kept(b, decoded.boxes, scores, kept, images, slots, count);
  const Value best_labels = b.reshape(b.gather(labels, best.indices), {images, count});
  return {best.boxes, b.op("Where", {best.used, best.scores, b.scalar(0)}),
          b.op("Where", {best.used, best_labels, b.index(0)})};
}

namespace {

std::vector<Shaped> inputs_of(const OnnxStep& step) {
  std::vector<Shaped> all;
  for (size_t i = 0; i < step.inputs.size(); ++i)
    all.push_back({step.input(i), step.inputs[i].shape});
  return all;
}

struct Propose : Op {
  Propose(std::vector<AnchorLevel> anchors, const ProposalOptions& options)
      : anchors(std::move(anchors)), options(options) {}

  Values to_onnx(const OnnxStep& step) const override {
    return lower_propose(step.graph, anchors, options, inputs_of(step), step.output_shapes[0][1],
                         step.shared.nms, step.shared.graph);
  }
  Role role() const override { return Role::kDecision; }

  std::vector<AnchorLevel> anchors;
  ProposalOptions options;
};

struct MoveBoxes : Op {
  MoveBoxes(const DeltaWeights& weights, std::array<int64_t, 2> input_size)
      : weights(weights), input_size(input_size) {}

  Values to_onnx(const OnnxStep& step) const override {
    Builder& b = step.graph;
    const auto [low, high] = halves(b, b.reshape(step.input(0), {-1, 4}));
    const Value size = b.op("Sub", {high, low});
    const Value centre = b.op("Add", {low, b.op("Mul", {size, b.scalar(0.5F)})});
    const Value deltas = b.op("Div", {step.input(1), b.floats({weights.begin(), weights.end()})});
    const auto [height, width] = input_size;
    return {b.reshape(
        decode(b, centre, size, deltas, static_cast<int>(height), static_cast<int>(width)).boxes,
        step.output_shapes[0])};
  }
  Role role() const override { return Role::kDecision; }

  DeltaWeights weights;
  std::array<int64_t, 2> input_size;
};

struct Vote : Op {
  Values to_onnx(const OnnxStep& step) const override {
    Value sum = step.input(0);
    for (size_t i = 1; i < step.inputs.size(); ++i) sum = step.op("Add", {sum, step.input(i)});
    return {step.op("Div", {sum, step.number(static_cast<double>(step.inputs.size()))})};
  }
  Role role() const override { return Role::kDecision; }
};

struct Detect : Op {
  explicit Detect(const DetectionOptions& options) : options(options) {}

  Values to_onnx(const OnnxStep& step) const override {
    return lower_detect(step.graph, options, inputs_of(step), step.output_shapes[0][1],
                        step.shared.nms, step.shared.graph);
  }
  Role role() const override { return Role::kDecision; }

  DetectionOptions options;
};

}  // namespace

}  // namespace maskwright::exporting

namespace maskwright {

ops::ScoredBoxes blocks::propose(const ops::Anchors& anchors, const Tensor& logits,
                                 const Tensor& deltas, const std::vector<Tensor>& maps,
                                 const ProposalOptions& options) {
  ops::ScoredBoxes proposals = ops::propose(anchors, logits, deltas, options);
  record_op(std::make_shared<exporting::Propose>(anchors.levels, options), maps,
            {proposals.boxes, proposals.scores});
  return proposals;
}

Tensor blocks::move_boxes(const Tensor& boxes, const Tensor& deltas, const DeltaWeights& weights,
                          std::array<int64_t, 2> input_size) {
  const Tensor steps = deltas.detach().to(at::kFloat).view(boxes.sizes());
  std::vector<Tensor> corners(4);
  for (const int axis : {0, 1}) {
    const Tensor low = boxes.select(2, axis);
    const Tensor size = boxes.select(2, axis + 2) - low;
    const Tensor centre = low + (steps.select(2, axis) / weights.at(axis) + 0.5) * size;
    const Tensor reach =
        (steps.select(2, axis + 2) / weights.at(axis + 2)).clamp_max(kMaxLogScale).exp() * size / 2;
    corners[axis] = (centre - reach).clamp(0, input_size.at(1 - axis));
    corners[axis + 2] = (centre + reach).clamp(0, input_size.at(1 - axis));
  }
  return recorded(exporting::MoveBoxes(weights, input_size), {boxes, deltas},
                  at::stack(corners, 2).nan_to_num());
}

Tensor blocks::vote(const std::vector<Tensor>& logits) {
  if (logits.size() == 1) return logits[0];
  return recorded(exporting::Vote(), logits, at::stack(logits).mean(0, false, at::kFloat));
}

ops::ScoredBoxes blocks::detect(const ops::ScoredBoxes& proposals, const Tensor& logits,
                                const Tensor& deltas, const DetectionOptions& options) {
  ops::ScoredBoxes found = ops::detect(proposals, logits, deltas, options);
  record_op(std::make_shared<exporting::Detect>(options),
            {proposals.boxes, proposals.scores, logits, deltas},
            {found.boxes, found.scores, found.labels});
  return found;
}

}  // namespace maskwright
