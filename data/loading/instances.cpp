#include <opencv2/imgproc.hpp>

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

std::vector<std::vector<float>> points_on_canvas(const Instance& instance) {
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
  return parts;
}

Rle polygons_on_canvas(const Instance& instance, cv::Size canvas) {
  OutlinePool pool;
  const Outline moved = append_outline(points_on_canvas(instance), pool);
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

void set_runs(Instance& instance, const Rle& mask) {
  instance.header = {.kind = MaskKind::kRuns, .height = mask.height, .width = mask.width};
  instance.words = mask.counts;
  std::partial_sum(instance.words.begin(), instance.words.end(), instance.words.begin());
}

cv::Rect2d box_around(const std::vector<cv::Point2d>& points) {
  cv::Point2d low = points.front();
  cv::Point2d high = low;
  for (const cv::Point2d& point : points) {
    low = {std::min(low.x, point.x), std::min(low.y, point.y)};
    high = {std::max(high.x, point.x), std::max(high.y, point.y)};
  }
  return {low, high};
}

cv::Point2d moved(const cv::Matx23d& move, cv::Point2d point) {
  return cv::Point2d(move * cv::Vec3d(point.x, point.y, 1));
}

/// False, with nothing changed, if either canvas cuts the polygons.
bool move_polygons(Instance& instance, cv::Size from, const cv::Matx23d& move, cv::Rect cell) {
  std::vector<std::vector<float>> parts = points_on_canvas(instance);
  std::vector<cv::Point2d> before;
  std::vector<cv::Point2d> after;
  for (std::vector<float>& part : parts) {
    for (size_t i = 0; i < part.size(); i += 2) {
      after.push_back(moved(move, before.emplace_back(part[i], part[i + 1])));
      part[i] = static_cast<float>(after.back().x);
      part[i + 1] = static_cast<float>(after.back().y);
    }
  }
  const auto holds = [](cv::Rect2d outer, const cv::Rect2d& inner) {
    return inner.x > outer.x - 0.5 && inner.y > outer.y - 0.5 &&
           inner.br().x < outer.br().x + 0.5 && inner.br().y < outer.br().y + 0.5;
  };
  if (before.empty() || !holds(cv::Rect({}, from), box_around(before)) ||
      !holds(cell, box_around(after)))
    return false;
  instance.box &= box_around(after);
  instance.header = {.kind = MaskKind::kPolygons};
  instance.words.clear();
  (void)append_outline(parts, instance.words);
  return true;
}

/// `instance.box` is that around the moved corners.
void move_pixels(Instance& instance, cv::Size from, cv::Matx23d move, cv::Size canvas) {
  const Rle before = instance_to_rle(instance, from);
  const cv::Rect source = rect_of(runs_box(before.counts, from.height));
  const cv::Rect2d& box = instance.box;
  const cv::Rect target(cv::Point(cvFloor(box.x), cvFloor(box.y)),
                        cv::Point(cvCeil(box.br().x), cvCeil(box.br().y)));
  if (source.empty()) {
    instance.box = {};
    return;
  }
  const cv::Point2d shift = moved(move, source.tl()) - cv::Point2d(target.tl());
  move(0, 2) = shift.x;
  move(1, 2) = shift.y;
  cv::Mat pixels;
  cv::warpAffine(rle_to_bitmap(before, source), pixels, between_centres(move), target.size(),
                 cv::INTER_NEAREST);
  const Rle after = bitmap_to_rle(pixels, target.tl(), canvas);
  instance.box &= rect_of(runs_box(after.counts, canvas.height));
  set_runs(instance, after);
}

/// Shrinks the instance to `left`, the part of its mask that still shows. False if it should go.
bool occlude(Instance& instance, const Rle& whole, const Rle& left) {
  constexpr double kLeastShare = 0.05;
  const auto area = static_cast<double>(runs_area(left.counts));
  const auto whole_area = static_cast<double>(runs_area(whole.counts));
  if (area == whole_area) return true;
  instance.box &= rect_of(runs_box(left.counts, left.height));
  set_runs(instance, left);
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

cv::Matx23d between_centres(cv::Matx23d move) {
  for (const int row : {0, 1}) move(row, 2) += (move(row, 0) + move(row, 1) - 1) / 2;
  return move;
}

Instances move_instances(Instances instances, cv::Size from, const cv::Matx23d& move, cv::Rect cell,
                         cv::Size canvas) {
  for (Instance& instance : instances) {
    const cv::Rect2d box = instance.box;
    instance.box = cv::Rect2d(cell) &
                   box_around({moved(move, box.tl()), moved(move, box.br()),
                               moved(move, {box.x, box.br().y}), moved(move, {box.br().x, box.y})});
    const MaskKind kind = instance.header.kind;
    if (kind == MaskKind::kNone || instance.box.empty()) continue;
    if (kind == MaskKind::kRuns || !move_polygons(instance, from, move, cell))
      move_pixels(instance, from, move, canvas);
  }
  std::erase_if(instances, [](const Instance& instance) {
    return instance.box.width < 0.5 || instance.box.height < 0.5;
  });
  return instances;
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
