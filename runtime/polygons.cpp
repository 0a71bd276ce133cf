#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <cmath>

#include <maskwright/data/masks/runs.h>
#include <maskwright/runtime/polygons.h>

namespace maskwright {
namespace {

using Ring = std::vector<cv::Point2d>;  // Clockwise on the screen.

// Contours run through pixel centres. At twice the size they lie a quarter pixel from the edge.
constexpr double kZoom = 2;
constexpr double kInset = 0.5 / kZoom;

constexpr double kLeastTolerance = 1;  // Below it, an outline follows the steps of the pixels.
constexpr double kCoarsest = 0.03;     // Of the side of a square with the part's area.
constexpr double kMostStray = 0.04;    // The share of its area between a ring and its polygon.

std::vector<Ring> rings_of(const Rle& mask) {
  const Box box = runs_box(mask.counts, mask.height);
  if (box.width == 0) return {};
  const cv::Rect window(cv::Rect2d(box.x, box.y, box.width, box.height));
  cv::Mat bitmap;
  cv::resize(rle_to_bitmap(mask, window), bitmap, {}, kZoom, kZoom, cv::INTER_NEAREST);
  std::vector<std::vector<cv::Point>> contours;
  cv::findContours(bitmap, contours, cv::RETR_EXTERNAL, cv::CHAIN_APPROX_NONE);
  std::vector<Ring> rings;
  for (std::vector<cv::Point>& contour : contours) {
    if (cv::contourArea(contour, true) < 0) std::ranges::reverse(contour);
    Ring& ring = rings.emplace_back();
    for (const cv::Point point : contour)
      ring.push_back((cv::Point2d(point) + cv::Point2d(0.5, 0.5)) / kZoom +
                     cv::Point2d(window.tl()));
  }
  return rings;
}

double area_of(const Ring& ring) {
  double twice = 0;
  for (size_t i = 0; i < ring.size(); ++i) twice += ring[i].cross(ring[(i + 1) % ring.size()]);
  return twice / 2;
}

/// A straight line in place of the ring's points from `first` to `last`, which may wrap round.
struct Edge {
  size_t first = 0;
  size_t last = 0;
  cv::Point2d normal;   // Outwards.
  size_t farthest = 0;  // The point that it misses most,
  double miss = -1;     // and by how much; -1 if it passes none.
  double shift = 0;     // How far out it must move to enclose as much as the ring does.
  double stray = 0;     // The area between the two after that.
};

Edge edge_of(const Ring& ring, size_t first, size_t last) {
  const auto from_start = [&](size_t i) {
    return ring[i % ring.size()] - ring[first % ring.size()];
  };
  const double length = std::max(cv::norm(from_start(last)), 1e-9);
  const cv::Point2d along = from_start(last) / length;
  Edge edge{.first = first, .last = last, .normal = {along.y, -along.x}};
  for (size_t i = first + 1; i < last; ++i) {
    const cv::Point2d point = from_start(i);
    const double miss = cv::norm(point - along * std::clamp(point.dot(along), 0.0, length));
    if (miss > edge.miss) std::tie(edge.miss, edge.farthest) = std::pair(miss, i);
    edge.shift += point.dot(edge.normal) / static_cast<double>(last - first);
  }
  for (size_t i = first + 1; i < last; ++i)
    edge.stray += std::abs(from_start(i).dot(edge.normal) - edge.shift);
  edge.stray *= length / static_cast<double>(last - first);
  return edge;
}

/// Splits the edge that misses most until the polygon is near enough, as Douglas and Peucker do.
std::vector<Edge> edges_of(const Ring& ring) {
  const auto farthest_from = [&](size_t at) -> size_t {
    const auto distance = [&](cv::Point2d point) { return cv::norm(point - ring[at]); };
    return std::ranges::max_element(ring, {}, distance) - ring.begin();
  };
  const size_t one = farthest_from(0);
  const size_t other = farthest_from(one);
  const auto [first, middle] = std::minmax(one, other);
  std::vector edges{edge_of(ring, first, middle), edge_of(ring, middle, first + ring.size())};
  const double area = area_of(ring);
  double stray = edges[0].stray + edges[1].stray;
  while (true) {
    const auto worst = std::ranges::max_element(edges, {}, &Edge::miss);
    const bool near = worst->miss <= kLeastTolerance ||
                      (worst->miss <= kCoarsest * std::sqrt(area) && stray <= kMostStray * area);
    if (worst->miss < 0 || (near && edges.size() >= 4)) return edges;
    const Edge before = edge_of(ring, worst->first, worst->farthest);
    const Edge after = edge_of(ring, worst->farthest, worst->last);
    stray += before.stray + after.stray - worst->stray;
    *worst = after;
    edges.insert(worst, before);
  }
}

}  // namespace

std::vector<std::vector<float>> polygons_of(const Rle& mask) {
  const auto in_tenths = [](double value, int most) {
    return static_cast<float>(std::clamp<double>(std::round(value * 10) / 10, 0, most));
  };
  std::vector<std::vector<float>> polygons;
  for (const Ring& ring : rings_of(mask)) {
    const std::vector<Edge> edges = edges_of(ring);
    std::vector<float>& polygon = polygons.emplace_back();
    const Edge* before = &edges.back();
    for (const Edge& edge : edges) {
      // Corners on a round outline would cut a slice off it with every edge, so they move out.
      const cv::Point2d push =
          before->normal * (before->shift + kInset) + edge.normal * (edge.shift + kInset);
      const cv::Point2d corner = ring[edge.first % ring.size()] +
                                 push / std::max(1.0, 1 + before->normal.dot(edge.normal));
      polygon.insert(polygon.end(),
                     {in_tenths(corner.x, mask.width), in_tenths(corner.y, mask.height)});
      before = &edge;
    }
  }
  return polygons;
}

}  // namespace maskwright
