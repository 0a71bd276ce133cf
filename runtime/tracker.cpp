#include <algorithm>
#include <cmath>
#include <tuple>

#include <maskwright/data/masks/overlap.h>
#include <maskwright/runtime/tracker.h>

namespace maskwright {
namespace {

cv::Point2d centre(const Box& box) { return {box.x + box.width / 2, box.y + box.height / 2}; }

double side(const Box& box) { return std::max(1.0, std::sqrt(box.width * box.height)); }

double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace

double Tracker::cost(const Track& track, const Detection& detection) const {
  constexpr double kMostGrowth = 2.5;  // Of its side; it grows fast as it comes into view.
  constexpr double kSameObject = 0.5;  // The IoU above which only the class has changed.
  constexpr double kForEachMiss = 0.1;
  const Box& box = detection.box;
  Box expected = track.box;
  expected.x += track.speed.x * track.age;
  expected.y += track.speed.y * track.age;
  const double distance =
      cv::norm(centre(box) - centre(expected)) / std::max(side(box), side(expected));
  // Until its speed is known, an object may turn up farther away.
  if (distance > options_.reach * (track.has_moved ? 1 : 2)) return INFINITY;
  const double growth = std::abs(std::log(side(box) / side(expected)));
  const double iou = box_iou(box, expected);
  const bool other_class = detection.category != track.category;
  if (growth > std::log(kMostGrowth) || (other_class && iou < kSameObject)) return INFINITY;
  return distance + growth + (1 - iou) + (other_class ? 0.5 : 0) + kForEachMiss * (track.age - 1);
}

/// In a flow, on a belt or under a moving camera, it is the best guess for a new object.
cv::Point2d Tracker::common_speed() const {
  std::vector<double> x, y;
  for (const Track& track : tracks_) {
    if (!track.has_moved) continue;
    x.push_back(track.speed.x);
    y.push_back(track.speed.y);
  }
  return x.size() < 3 ? cv::Point2d() : cv::Point2d(median(x), median(y));
}

std::vector<int64_t> Tracker::update(std::span<const Detection> detections) {
  std::vector<std::tuple<double, size_t, size_t>> pairs;
  for (size_t t = 0; t < tracks_.size(); ++t) {
    ++tracks_[t].age;
    for (size_t d = 0; d < detections.size(); ++d) {
      if (const double value = cost(tracks_[t], detections[d]); std::isfinite(value))
        pairs.emplace_back(value, t, d);
    }
  }
  std::ranges::sort(pairs);

  std::vector<int64_t> ids(detections.size());
  for (const auto& [value, t, d] : pairs) {
    Track& track = tracks_[t];
    if (track.age == 0 || ids[d] != 0) continue;
    const Detection& found = detections[d];
    const cv::Point2d step = (centre(found.box) - centre(track.box)) / track.age;
    ids[d] = track.id;
    track = {.id = track.id,
             .category = found.category,
             .box = found.box,
             .speed = track.has_moved ? (track.speed + step) / 2 : step,
             .has_moved = true};
  }
  std::erase_if(tracks_, [&](const Track& track) { return track.age > options_.patience; });

  const cv::Point2d speed = common_speed();
  for (size_t d = 0; d < detections.size(); ++d) {
    if (ids[d] != 0) continue;
    ids[d] = ++distinct_;
    tracks_.push_back({.id = ids[d],
                       .category = detections[d].category,
                       .box = detections[d].box,
                       .speed = speed});
  }
  return ids;
}

}  // namespace maskwright
