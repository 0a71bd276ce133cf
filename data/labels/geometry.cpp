#include <algorithm>
#include <cmath>
#include <numbers>

#include <maskwright/core/log.h>
#include <maskwright/data/labels/geometry.h>
#include <maskwright/data/masks/run_writer.h>

namespace maskwright {
namespace {

constexpr double kPi = std::numbers::pi;
constexpr size_t kMaxToggles = size_t{1} << 26;

double to_hundredths(double value) { return std::round(value * 100) / 100; }

}  // namespace

Points corners_of(const Box& box) {
  const double right = box.x + box.width;
  const double bottom = box.y + box.height;
  return {{box.x, box.y}, {right, box.y}, {right, bottom}, {box.x, bottom}};
}

Box box_around(const Points& points) {
  if (points.empty()) return {};
  const auto [left, right] = std::ranges::minmax(points, {}, &cv::Point2d::x);
  const auto [top, bottom] = std::ranges::minmax(points, {}, &cv::Point2d::y);
  return {left.x, top.y, right.x - left.x, bottom.y - top.y};
}

cv::Point2d centre_of(const Box& box) { return {box.x + box.width / 2, box.y + box.height / 2}; }

Points turned(Points points, cv::Point2d pivot, double degrees) {
  if (degrees == 0) return points;
  const double cosine = std::cos(degrees * kPi / 180);
  const double sine = std::sin(degrees * kPi / 180);
  for (cv::Point2d& point : points) {
    const cv::Point2d arm = point - pivot;
    point = {to_hundredths(pivot.x + cosine * arm.x - sine * arm.y),
             to_hundredths(pivot.y + sine * arm.x + cosine * arm.y)};
  }
  return points;
}

Points ellipse_points(cv::Point2d centre, cv::Size2d radii, double degrees) {
  // A chord of a circle of n chords lies r * (pi / n)^2 / 2 inside it.
  const double radius = std::max(std::abs(radii.width), std::abs(radii.height));
  const double quarter = std::ceil(kPi * std::sqrt(10 * radius) / 4);
  const int count = 4 * static_cast<int>(std::fmin(std::fmax(quarter, 4), 256));
  Points points;
  for (int i = 0; i < count; ++i) {
    const double angle = 2 * kPi * i / count;
    points.emplace_back(to_hundredths(centre.x + radii.width * std::cos(angle)),
                        to_hundredths(centre.y + radii.height * std::sin(angle)));
  }
  return turned(std::move(points), centre, degrees);
}

double pixel_at(double share, int side) {
  const double pixel = share * side;
  const double round = to_hundredths(pixel);
  return std::abs(round - pixel) <= 5.1e-7 * side ? round : pixel;
}

void RowRuns::add(int64_t first, int64_t end) {
  const int64_t width = window_.width;
  first = std::max(first, -window_.y * width);
  end = std::min(end, (image_.height - window_.y) * width);
  for (; first < end; first = (first / width + 1) * width) {
    move_to(window_.y + static_cast<int>(first / width));
    const int64_t left = first % width;
    for (const int64_t x : {left, std::min(width, left + end - first)}) {
      const int edge = std::clamp(window_.x + static_cast<int>(x), 0, image_.width);
      if (!edges_.empty() && edges_.back() == edge) {
        edges_.pop_back();
      } else {
        edges_.push_back(edge);
      }
    }
  }
}

/// Down a column, the mask toggles wherever a row differs from the one above.
void RowRuns::toggle_differences(int row) {
  std::vector<int> changes;
  std::ranges::set_symmetric_difference(above_, edges_, std::back_inserter(changes));
  for (size_t i = 0; i + 1 < changes.size(); i += 2) {
    for (int x = changes[i]; x < changes[i + 1]; ++x) {
      toggles_.push_back(static_cast<uint32_t>(x) * image_.height + row);
    }
  }
  if (toggles_.size() > kMaxToggles) {
    refuse("a mask's edge is longer than the limit of {} pixels", kMaxToggles);
  }
  above_.swap(edges_);
  edges_.clear();
}

void RowRuns::move_to(int row) {
  if (row == row_) return;
  toggle_differences(row_);
  if (row > row_ + 1) toggle_differences(row_ + 1);
  row_ = row;
}

Rle RowRuns::finish() {
  move_to(row_ + 2);
  std::ranges::sort(toggles_);
  toggles_.push_back(image_.area());
  RunWriter writer;
  for (size_t i = 0; i < toggles_.size(); ++i) {
    writer.add(i % 2 == 1, toggles_[i] - (i > 0 ? toggles_[i - 1] : 0));
  }
  return {image_.height, image_.width, writer.take()};
}

}  // namespace maskwright
