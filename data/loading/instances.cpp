#include <algorithm>
#include <cmath>
#include <numeric>

#include <maskwright/data/loading/instances.h>
#include <maskwright/data/masks/run_writer.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/data/outline.h>

namespace maskwright {
namespace {

cv::Rect2d rect_of(const Box& box) { return {box.x, box.y, box.width, box.height}; }

void set_outline(Instance& instance, const Outline& outline, const OutlinePool& pool,
                 const View& view) {
  if (outline.kind == MaskKind::kNone) return;
  const cv::Point2d shift = view.to_image({0, 0});
  const cv::Point2d scale = view.to_image({1, 1}) - shift;
  instance.header = {.kind = outline.kind,
                     .height = outline.height,
                     .width = outline.width,
                     .scale_x = static_cast<float>(scale.x),
                     .shift_x = static_cast<float>(shift.x),
                     .scale_y = static_cast<float>(scale.y),
                     .shift_y = static_cast<float>(shift.y)};
  const std::span<const uint32_t> words = words_of(outline, pool);
  instance.words.assign(words.begin(), words.end());
  if (outline.kind == MaskKind::kRuns)
    std::partial_sum(words.begin(), words.end(), instance.words.begin());
}

Rle polygons_on_canvas(const Instance& instance, cv::Size canvas) {
  constexpr float kFarOutside = 1e8;  // Keeps polygon_to_rle's arithmetic within 32 bits.
  const MaskHeader& header = instance.header;
  const Outline outline{0, static_cast<uint32_t>(instance.words.size()), MaskKind::kPolygons};
  std::vector<std::vector<float>> parts = polygons_of(outline, instance.words);
  for (std::vector<float>& part : parts) {
    for (size_t i = 0; i < part.size(); i += 2) {
      part[i] = std::clamp((part[i] - header.shift_x) / header.scale_x, -kFarOutside, kFarOutside);
      part[i + 1] =
          std::clamp((part[i + 1] - header.shift_y) / header.scale_y, -kFarOutside, kFarOutside);
    }
  }
  OutlinePool pool;
  const Outline moved = append_outline(parts, pool);
  return outline_to_rle(moved, pool, canvas.height, canvas.width);
}

/// Each canvas pixel takes the value under its centre.
Rle runs_on_canvas(const Instance& instance, cv::Size canvas) {
  const MaskHeader& header = instance.header;
  const std::vector<uint32_t>& totals = instance.words;
  const auto row_of = [&](uint32_t y) {
    const double row = std::ceil((y - static_cast<double>(header.shift_y)) / header.scale_y - 0.5);
    return static_cast<int>(std::clamp<double>(row, 0, canvas.height));
  };
  RunWriter writer;
  std::vector<std::pair<int, int>> spans;
  for (int x = 0; x < canvas.width; ++x) {
    const double column = std::floor((x + 0.5) * header.scale_x + header.shift_x);
    spans.clear();
    if (column >= 0 && column < header.width) {
      const uint32_t top = static_cast<uint32_t>(column) * header.height;
      const uint32_t bottom = top + header.height;
      size_t run = (std::ranges::upper_bound(totals, top) - totals.begin()) | 1;
      for (; run < totals.size() && totals[run - 1] < bottom; run += 2) {
        const int from = row_of(std::max(totals[run - 1], top) - top);
        const int to = row_of(std::min(totals[run], bottom) - top);
        spans.emplace_back(std::min(from, to), std::max(from, to));
      }
    }
    if (header.scale_y < 0) std::ranges::reverse(spans);
    int row = 0;
    for (const auto& [from, to] : spans) {
      writer.add(false, from - row);
      writer.add(true, to - from);
      row = to;
    }
    writer.add(false, canvas.height - row);
  }
  return {canvas.height, canvas.width, writer.take()};
}

/// Shrinks the instance to `left`, the part of its mask that still shows. False if it should go.
bool occlude(Instance& instance, const Rle& whole, const Rle& left) {
  constexpr double kLeastShare = 0.05;
  const auto area = static_cast<double>(runs_area(left.counts));
  const auto whole_area = static_cast<double>(runs_area(whole.counts));
  if (area == whole_area) return true;
  instance.box &= rect_of(runs_box(left.counts, left.height));
  instance.header = {.kind = MaskKind::kRuns, .height = left.height, .width = left.width};
  instance.words = left.counts;
  std::partial_sum(instance.words.begin(), instance.words.end(), instance.words.begin());
  return area >= kLeastShare * whole_area && !instance.box.empty();
}

}  // namespace

Instances view_objects(const Dataset& dataset, const ImageRecord& image, const View& view,
                       cv::Size canvas, bool skip_crowd) {
  const cv::Rect2d bounds(0, 0, image.width, image.height);
  Instances instances;
  for (const Object& object : dataset.objects_of(image)) {
    if (object.crowd && skip_crowd) continue;
    const cv::Rect2d inside = rect_of(object.box) & bounds;
    const cv::Rect2d whole(view.to_canvas(inside.tl()), view.to_canvas(inside.br()));
    Instance instance{whole & cv::Rect2d(view.visible),
                      object.crowd ? kCrowdLabel : object.category + 1};
    if (instance.box.empty()) continue;
    instance.attributes = object.attributes;
    set_outline(instance, object.outline, dataset.outlines, view);
    constexpr double kRounding = 1e-3;
    if (whole.width - instance.box.width > kRounding ||
        whole.height - instance.box.height > kRounding) {
      if (object.outline.kind != MaskKind::kNone) {
        instance.box &= rect_of(runs_box(instance_to_rle(instance, canvas).counts, canvas.height));
      }
      if (instance.box.width < 1 || instance.box.height < 1) continue;
    }
    // In float32, a box this thin could have no size at all.
    if (instance.box.width < kRounding || instance.box.height < kRounding) continue;
    instances.push_back(std::move(instance));
  }
  return instances;
}

Rle instance_to_rle(const Instance& instance, cv::Size canvas) {
  return instance.header.kind == MaskKind::kRuns ? runs_on_canvas(instance, canvas)
                                                 : polygons_on_canvas(instance, canvas);
}

void paste_instances(Instances pasted, const cv::Mat& source, Instances& instances,
                     cv::Mat canvas) {
  const cv::Size size = canvas.size();
  Rle cover{size.height, size.width, {static_cast<uint32_t>(size.area())}};
  for (const Instance& instance : pasted) cover = merge(cover, instance_to_rle(instance, size));
  const cv::Rect window = rect_of(runs_box(cover.counts, size.height));
  if (window.empty()) return;
  source(window).copyTo(canvas(window), rle_to_bitmap(cover, window));

  Instances result;
  for (Instance& instance : instances) {
    if (instance.label != kCrowdLabel && instance.header.kind != MaskKind::kNone &&
        !(instance.box & cv::Rect2d(window)).empty()) {
      const Rle whole = instance_to_rle(instance, size);
      if (!occlude(instance, whole, merge(whole, cover, MergeOp::kDifference))) continue;
    }
    result.push_back(std::move(instance));
  }
  std::ranges::move(pasted, std::back_inserter(result));
  instances = std::move(result);
}

}  // namespace maskwright
