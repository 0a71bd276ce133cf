#include <algorithm>
#include <cmath>

#include <maskwright/core/ops/roi_align.h>
#include <maskwright/models/rcnn/pool_boxes.h>

namespace maskwright::exporting {
namespace {

// A sample lies at most one cell past its level, and reads the cell after that too.
constexpr int64_t kBorder = 2;

Value with_border(Builder& b, const Shaped& level, int64_t width, int64_t height) {
  const Ints pads{0,
                  0,
                  kBorder,
                  kBorder,  //
                  0,
                  0,
                  height - kBorder - level.shape[2],
                  width - kBorder - level.shape[3]};
  return b.op("Pad", {level.value, b.ints(pads)}, {{"mode", "edge"}});
}

/// int64 [M]: each box's place among the levels, found by counting the areas that it reaches.
Value level_of(Builder& b, const Value& boxes, int min_level, int levels) {
  std::vector<float> least_areas;
  for (int level = min_level + 1; level < min_level + levels; ++level) {
    least_areas.push_back(static_cast<float>(std::pow(224 * std::exp2(level - 4 - 1e-6), 2)));
  }
  const Value size = b.op("Sub", {b.slice(boxes, 1, 2, 4), b.slice(boxes, 1, 0, 2)});
  const Value area = b.op("Mul", {b.slice(size, 1, 0, 1), b.slice(size, 1, 1, 2)});
  const Value reached = b.op("Greater", {area, b.floats(least_areas, {1, levels - 1})});
  return b.cast(
      b.op("ReduceSum", {b.cast(reached, Type::kFloat), b.ints({1})}, {{"keepdims", int64_t{0}}}),
      Type::kInt64);
}

/// [1, 1, samples]: where the samples lie along a side of a box, as shares of it.
Value sample_steps(Builder& b, const RoiAlignOptions& options) {
  const int64_t samples = int64_t{options.output_size} * options.sampling_ratio;
  std::vector<float> steps(samples);
  for (int64_t i = 0; i < samples; ++i) {
    steps[i] = (static_cast<float>(i) + 0.5F) / static_cast<float>(samples);
  }
  return b.floats(steps, {1, 1, samples});
}

/// RoiAlign by its definition: a grid of bilinear samples in each box, and the mean of each bin's.
/// corners: [N * R, 4], in cells of the atlas. slots: N and R.
Value sample_bins(Builder& b, const Atlas& atlas, const Value& corners, const Ints& slots,
                  const RoiAlignOptions& options) {
  const int64_t side = options.output_size;
  const int64_t ratio = options.sampling_ratio;
  const int64_t samples = side * ratio;
  const Value low = b.reshape(b.slice(corners, 1, 0, 2), {-1, 2, 1});
  Value size = b.op("Sub", {b.reshape(b.slice(corners, 1, 2, 4), {-1, 2, 1}), low});
  if (!options.aligned) size = b.op("Max", {size, b.scalar(1)});
  const Value cells = b.op("Add", {low, b.op("Mul", {size, sample_steps(b, options)})});

  // GridSample counts from -1 at the atlas's first edge to 1 at its last.
  const float across = 2 / static_cast<float>(atlas.width);
  const float down = 2 / static_cast<float>(atlas.height);
  const float shift = options.aligned ? 0 : 0.5F;
  const Value x =
      b.op("Mul", {b.reshape(b.slice(cells, 1, 0, 1), {-1, 1, samples, 1}), b.floats({across, 0})});
  const Value y =
      b.op("Mul", {b.reshape(b.slice(cells, 1, 1, 2), {-1, samples, 1, 1}), b.floats({0, down})});
  const Value grid =
      b.op("Add", {b.op("Add", {x, b.floats({shift * across - 1, shift * down - 1})}), y});

  // One tall picture for each image: [N, C, R * samples, samples].
  Value bins = b.op("GridSample",
                    {b.cast(atlas.map, Type::kFloat),
                     b.reshape(grid, {slots[0], slots[1] * samples, samples, 2})},
                    {{"align_corners", int64_t{0}}, {"padding_mode", "border"}});
  if (ratio > 1)
    bins = b.op("AveragePool", {bins},
                {{"kernel_shape", Ints(2, ratio)}, {"strides", Ints(2, ratio)}});
  const Value by_box =
      b.op("Transpose", {b.reshape(bins, {slots[0], atlas.channels, slots[1], side * side})},
           {{"perm", Ints{0, 2, 1, 3}}});
  return b.reshape(by_box, {slots[0] * slots[1], atlas.channels, side, side});
}

Value roi_align_node(Builder& b, const Atlas& atlas, const Value& corners, const Ints& slots,
                     const RoiAlignOptions& options) {
  const Value images = b.op("Expand", {b.row_range(slots[0]), b.ints({1, slots[1]})});
  return b.op(
      "RoiAlign", {b.cast(atlas.map, Type::kFloat), corners, b.reshape(images, {-1})},
      {{"mode", "avg"},
       {"output_height", int64_t{options.output_size}},
       {"output_width", int64_t{options.output_size}},
       {"sampling_ratio", int64_t{options.sampling_ratio}},
       {"spatial_scale", 1.0F},
       {"coordinate_transformation_mode", options.aligned ? "half_pixel" : "output_half_pixel"}});
}

/// Without `aligned` a thin box is widened to one cell, which can take it over its level's far
/// edge. Samples out there count as zero, but the border gave them the edge's value. All samples of
/// such a box read that same edge, so scaling each bin by its share of samples inside is exact.
/// cells: [M, 4], the boxes in cells of their levels. extent: [M, 2], those levels' sizes.
Value drop_outside_samples(Builder& b, Value pooled, const Value& cells, const Value& extent,
                           const RoiAlignOptions& options) {
  const int64_t side = options.output_size;
  const Value room = b.reshape(b.op("Sub", {extent, b.slice(cells, 1, 0, 2)}), {-1, 2, 1});
  // A box of a cell or more ends inside, and has room for every step.
  const Value outside = b.op("Greater", {sample_steps(b, options), room});
  const Value inside = b.op("Where", {outside, b.scalar(0), b.scalar(1)});
  const Value share = b.op("ReduceMean", {b.reshape(inside, {-1, 2, side, options.sampling_ratio})},
                           {{"axes", Ints{3}}, {"keepdims", int64_t{0}}});
  const Value columns = b.reshape(b.slice(share, 1, 0, 1), {-1, 1, 1, side});
  const Value rows = b.reshape(b.slice(share, 1, 1, 2), {-1, 1, side, 1});
  return b.op("Mul", {std::move(pooled), b.op("Mul", {rows, columns})});
}

}  // namespace

// The finest level lies on top and the others side by side below it.
Atlas pack_levels(Builder& b, std::span<const Shaped> levels) {
  const auto outer = [](const Shaped& level, int axis) { return level.shape[axis] + 2 * kBorder; };
  const auto coarser = levels.subspan(1);
  int64_t strip_width = 0;
  int64_t strip_height = 0;
  for (const Shaped& level : coarser) {
    strip_width += outer(level, 3);
    strip_height = std::max(strip_height, outer(level, 2));
  }
  const int64_t width = std::max(strip_width, outer(levels[0], 3));
  const int64_t top = outer(levels[0], 2);

  Atlas atlas{with_border(b, levels[0], width, top),
              {{kBorder, kBorder, levels[0].shape[3], levels[0].shape[2]}}};
  atlas.channels = levels[0].shape[1];
  atlas.width = width;
  atlas.height = top + strip_height;
  Values strip;
  int64_t left = 0;
  for (const Shaped& level : coarser) {
    const int64_t room = &level == &coarser.back() ? width - left : outer(level, 3);
    strip.push_back(with_border(b, level, room, strip_height));
    atlas.levels.push_back({left + kBorder, top + kBorder, level.shape[3], level.shape[2]});
    left += room;
  }
  if (!strip.empty()) atlas.map = b.concat({atlas.map, b.concat(strip, 3)}, 2);
  return atlas;
}

Value lower_roi_align(Builder& b, const RoiAlignOptions& options, const Atlas& atlas,
                      const Shaped& boxes, GraphKind graph) {
  const int levels = static_cast<int>(atlas.levels.size());
  const int64_t count = boxes.shape[0] * boxes.shape[1];
  std::vector<float> table;  // For each level: its scale, its offset for each corner, its size.
  for (int level = 0; level < levels; ++level) {
    const Atlas::Place& place = atlas.levels[level];
    table.push_back(std::ldexp(1.0F, -options.min_level - level));
    for (const int64_t cells : {place.x, place.y, place.x, place.y, place.width, place.height}) {
      table.push_back(static_cast<float>(cells));
    }
  }
  const Value flat = b.reshape(boxes.value, {count, 4});
  Value places = b.floats(table, {levels, 7});
  if (levels > 1) places = b.gather(places, level_of(b, flat, options.min_level, levels));
  const Value cells = b.op("Mul", {flat, b.slice(places, 1, 0, 1)});

  const Value pooled = (graph == GraphKind::kStatic ? sample_bins : roi_align_node)(
      b, atlas, b.op("Add", {cells, b.slice(places, 1, 1, 5)}), boxes.shape, options);
  if (options.aligned) return pooled;
  return drop_outside_samples(b, pooled, cells, b.slice(places, 1, 5, 7), options);
}

namespace {

/// {levels..., boxes}
struct PoolBoxes : Op {
  explicit PoolBoxes(const RoiAlignOptions& options) : options(options) {}

  void prune(Channels& channels) const override {
    for (size_t level = 1; level + 1 < channels.input_shapes().size(); ++level)
      channels.tie(channels.input(), channels.input(level));
    channels.pass();
  }

  Tensor constants(const Constants& in) const override {
    return at::stack(std::vector(in.inputs.begin(), in.inputs.end() - 1)).mean(0);
  }

  Values to_onnx(const OnnxStep& step) const override {
    std::vector<Shaped> levels(step.inputs.begin(), step.inputs.end() - 1);
    std::vector<std::string> names;
    for (const Shaped& level : levels) names.push_back(level.value.name);
    Atlas& atlas = step.shared.atlases[names];
    if (atlas.levels.empty()) {
      const bool half = std::ranges::all_of(
          levels, [](const Shaped& level) { return level.value.type == Type::kHalf; });
      for (Shaped& level : levels)
        level.value = step.graph.cast(level.value, half ? Type::kHalf : Type::kFloat);
      atlas = pack_levels(step.graph, levels);
    }
    return {lower_roi_align(step.graph, options, atlas,
                            {step.input(levels.size()), step.inputs.back().shape},
                            step.shared.graph)};
  }

  Role role() const override { return Role::kPooling; }

  RoiAlignOptions options;
};

}  // namespace

}  // namespace maskwright::exporting

namespace maskwright {

Tensor blocks::roi_align(std::vector<Tensor> levels, const Tensor& boxes,
                         const RoiAlignOptions& options) {
  const Tensor pooled = ops::roi_align(levels, boxes, options);
  levels.push_back(boxes);
  return recorded(exporting::PoolBoxes(options), levels, pooled);
}

}  // namespace maskwright
