#include <algorithm>
#include <cmath>
#include <utility>

#include <maskwright/core/log.h>
#include <maskwright/data/masks/rle.h>
#include <maskwright/data/masks/runs.h>

// COCO defines a polygon's pixels by tracing its edges on a grid five times as fine, and toggling
// between background and object wherever the trace passes the centre line of a column. We compute
// those passes directly, with the same roundings, and never visit the trace's other points.
namespace maskwright {
namespace {

constexpr int kFine = 5;
constexpr int kCentre = 2;  // Column c's centre lies between fine x = 5c + 2 and the next.
constexpr int64_t kMaxCrossings = int64_t{1} << 27;

int to_fine(double coordinate) { return static_cast<int>(kFine * coordinate + 0.5); }

/// The first column whose centre lies right of fine x.
int column_after(int x, int width) { return std::clamp((x + kCentre) / kFine, 0, width); }

/// Calls `cross(column, fine y)` where the edge passes the centres of columns `first` to `end`.
template <typename Cross>
void trace_edge(cv::Point a, cv::Point b, int first, int end, const Cross& cross) {
  const int run = std::abs(b.x - a.x);
  const int rise = std::abs(b.y - a.y);
  if (run >= rise) {
    if (a.x > b.x) std::swap(a, b);
    const double slope = static_cast<double>(b.y - a.y) / run;
    const int upper = slope < 0 ? 1 : 0;  // Of the two points beside a centre, the upper counts.
    for (int column = first; column < end; ++column) {
      const int step = column * kFine + kCentre - a.x + upper;
      cross(column, static_cast<int>(a.y + slope * step + 0.5));
    }
    return;
  }
  if (a.y > b.y) std::swap(a, b);
  const double slope = static_cast<double>(b.x - a.x) / rise;
  const double steps_per_x = 1 / slope;
  for (int column = first; column < end; ++column) {
    const int centre = column * kFine + kCentre;
    const auto passed = [&](int step) {
      return (static_cast<int>(a.x + slope * step + 0.5) > centre) == (slope > 0);
    };
    // The estimate can be off by one, where rounding decides.
    int step = static_cast<int>((centre + 0.5 - a.x) * steps_per_x);
    while (step > 0 && passed(step)) --step;
    while (step < rise && !passed(step + 1)) ++step;
    cross(column, a.y + step);
  }
}

/// Sorted offsets in the column-major image at which the mask toggles. Valid until the next call.
const std::vector<uint32_t>& find_toggles(std::span<const float> points, int height, int width) {
  thread_local std::vector<cv::Point> corners;
  thread_local std::vector<int> slots;
  thread_local std::vector<uint32_t> toggles;
  corners.clear();
  toggles.clear();
  int left = width;
  int right = 0;
  for (size_t i = 0; i + 1 < points.size(); i += 2) {
    corners.emplace_back(to_fine(points[i]), to_fine(points[i + 1]));
    left = std::min(left, column_after(corners.back().x, width));
    right = std::max(right, column_after(corners.back().x, width));
  }
  if (left >= right) return toggles;
  const auto for_each_edge = [&](const auto& visit) {
    cv::Point from = corners.back();
    for (const cv::Point to : corners) {
      const int first = column_after(std::min(from.x, to.x), width);
      const int end = column_after(std::max(from.x, to.x), width);
      if (first < end) visit(from, to, first, end);
      from = to;
    }
  };

  // A counting sort by column leaves only each column's few toggles to put in order.
  slots.assign(right - left + 1, 0);
  int64_t total = 0;
  for_each_edge([&](cv::Point, cv::Point, int first, int end) {
    ++slots[first - left];
    --slots[end - left];
    total += end - first;
  });
  if (total > kMaxCrossings) {
    refuse("a polygon crosses {} pixel columns; the limit is {}", total, kMaxCrossings);
  }
  int edges = 0;
  int filled = 0;
  for (int& slot : slots) {
    edges += slot;
    slot = std::exchange(filled, filled + edges);
  }
  toggles.resize(total);
  uint32_t* sorted = toggles.data();
  int* next = slots.data();
  for_each_edge([&](cv::Point from, cv::Point to, int first, int end) {
    trace_edge(from, to, first, end, [&](int column, int y) {
      sorted[next[column - left]++] =
          static_cast<uint32_t>(column) * height + std::clamp((y + kCentre) / kFine, 0, height);
    });
  });
  int start = 0;
  for (const int end : slots) {
    if (end - start > 2) {
      std::sort(sorted + start, sorted + end);
    } else if (end - start == 2 && sorted[start] > sorted[start + 1]) {
      std::swap(sorted[start], sorted[start + 1]);
    }
    start = end;
  }
  return toggles;
}

}  // namespace

float polygon_coordinate(double value) {
  const auto nearest = static_cast<float>(value);
  if (to_fine(nearest) == to_fine(value)) return nearest;
  return std::nextafter(nearest, value > nearest ? INFINITY : -INFINITY);
}

Rle polygon_to_rle(std::span<const float> points, int height, int width) {
  const std::vector<uint32_t>& toggles = find_toggles(points, height, width);
  const uint32_t pixels = static_cast<uint32_t>(height) * width;
  Rle rle{height, width, std::vector<uint32_t>(toggles.size() + 1)};
  size_t runs = 0;
  uint32_t last = 0;
  for (size_t i = 0; i < toggles.size() && toggles[i] < pixels; ++i) {
    if (i + 1 < toggles.size() && toggles[i] == toggles[i + 1]) {
      ++i;  // Two toggles in one place cancel.
    } else {
      rle.counts[runs++] = toggles[i] - last;
      last = toggles[i];
    }
  }
  rle.counts[runs++] = pixels - last;
  rle.counts.resize(runs);
  return rle;
}

}  // namespace maskwright
