#include <algorithm>

#include <maskwright/data/convert/polygons.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/data/outline.h>

namespace maskwright {
namespace {

/// Rings along the edges of the mask's pixels, with the object on their right.
std::vector<Points> trace_edges(const Rle& mask) {
  const Box box = runs_box(mask.counts, mask.height);
  const cv::Rect window(cv::Rect2d(box.x, box.y, box.width, box.height));
  cv::Mat pixels = rle_to_bitmap(mask, window);
  constexpr uint8_t kTopTraced = 2;
  const auto inside = [&](cv::Point pixel) {
    return cv::Rect({}, pixels.size()).contains(pixel) && pixels.at<uint8_t>(pixel) != 0;
  };
  // The pixel on the right of the edge that leaves `corner` along `step`.
  const auto beside = [](cv::Point corner, cv::Point step) {
    return corner + cv::Point(std::min(step.x - step.y, 0), std::min(step.x + step.y, 0));
  };
  const cv::Point east(1, 0);
  std::vector<Points> rings;
  for (int y = 0; y < pixels.rows; ++y) {
    for (int x = 0; x < pixels.cols; ++x) {
      if (pixels.at<uint8_t>(y, x) != 1 || inside({x, y - 1})) continue;
      Points& ring = rings.emplace_back();
      cv::Point corner(x, y);
      cv::Point step = east;
      do {
        if (step == east) pixels.at<uint8_t>(corner) = kTopTraced;
        corner += step;
        const cv::Point left(step.y, -step.x);
        const cv::Point next = !inside(beside(corner, step))  ? -left
                               : inside(beside(corner, left)) ? left
                                                              : step;
        if (next != step) ring.emplace_back(corner + window.tl());
        step = next;
      } while (corner != cv::Point(x, y) || step != east);
    }
  }
  return rings;
}

bool is_hole(const Points& ring) {
  double area = 0;
  for (size_t i = 0; i < ring.size(); ++i) area += ring[i].cross(ring[(i + 1) % ring.size()]);
  return area < 0;
}

size_t nearest(const Points& ring, cv::Point2d to) {
  const auto distance = [&](cv::Point2d point) { return cv::norm(point - to); };
  return std::ranges::min_element(ring, {}, distance) - ring.begin();
}

/// Goes from ring to ring, half round each, and comes back round their other halves.
Points bridged(std::vector<Points> rings) {
  if (rings.size() < 2) return rings.empty() ? Points() : rings.front();
  Points there;
  Points back;
  for (size_t i = 0; i < rings.size(); ++i) {
    Points& ring = rings[i];
    if (i > 0) std::rotate(ring.begin(), ring.begin() + nearest(ring, there.back()), ring.end());
    const size_t exit = i + 1 < rings.size() ? nearest(ring, rings[i + 1].front()) : 0;
    ring.push_back(ring.front());
    there.insert(there.end(), ring.begin(), ring.begin() + exit + 1);
    back.insert(back.end(), ring.rbegin(), ring.rend() - exit);
  }
  there.insert(there.end(), back.rbegin(), back.rend());
  there.erase(std::unique(there.begin(), there.end()), there.end());
  return there;
}

}  // namespace

std::vector<Points> parts_of(const Dataset& dataset, const Object& object) {
  std::vector<Points> parts;
  if (object.outline.kind == MaskKind::kRuns) {
    parts = trace_edges(dataset.rle_of(object));
    if (std::ranges::any_of(parts, is_hole)) return {bridged(std::move(parts))};
  }
  for (const std::vector<float>& numbers : polygons_of(object.outline, dataset.outlines)) {
    Points& part = parts.emplace_back();
    for (size_t i = 0; i + 1 < numbers.size(); i += 2)
      part.emplace_back(numbers[i], numbers[i + 1]);
  }
  return parts;
}

Points one_polygon_of(const Dataset& dataset, const Object& object) {
  const ImageRecord& image = dataset.images[object.image];
  const Rle mask = dataset.rle_of(object);
  if (object.outline.kind == MaskKind::kPolygons) {
    Points whole = bridged(parts_of(dataset, object));
    std::vector<float> numbers;
    for (cv::Point2d& point : whole) {
      point = {std::clamp<double>(point.x, 0, image.width),
               std::clamp<double>(point.y, 0, image.height)};
      numbers.insert(numbers.end(), {static_cast<float>(point.x), static_cast<float>(point.y)});
    }
    // Parts that overlap cancel each other, and moving a corner into the image moves its edges.
    if (polygon_to_rle(numbers, image.height, image.width) == mask) return whole;
  }
  return bridged(trace_edges(mask));
}

}  // namespace maskwright
