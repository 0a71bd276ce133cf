#pragma once

#include <opencv2/core.hpp>

#include <cstdint>
#include <span>
#include <vector>

#include <maskwright/runtime/detections.h>

namespace maskwright {

struct TrackerOptions {
  int patience = 5;  // The frames in a row that an object may be missing from, and keep its id.
  double reach = 1;  // How far it may be from where its speed would take it, in its own sizes.
};

/// Gives objects ids that last from frame to frame, by their boxes' places, sizes and speeds.
class Tracker {
 public:
  explicit Tracker(const TrackerOptions& options = {}) : options_(options) {}

  /// The id of each detection of the next frame. Ids count from 1, and none is given twice.
  [[nodiscard]] std::vector<int64_t> update(std::span<const Detection> detections);

  /// The next frame is of another scene: all its objects get new ids.
  void cut() { tracks_.clear(); }

  /// How many ids it has given.
  [[nodiscard]] int64_t distinct() const { return distinct_; }

 private:
  struct Track {
    int64_t id = 0;
    int32_t category = 0;
    Box box;                 // Where it was last seen,
    int age = 0;             // so many frames ago.
    cv::Point2d speed;       // In pixels a frame.
    bool has_moved = false;  // It was seen twice, so `speed` is its own.
  };

  /// Low if the detection is likely the track's object; infinite if it cannot be.
  [[nodiscard]] double cost(const Track& track, const Detection& detection) const;
  [[nodiscard]] cv::Point2d common_speed() const;

  TrackerOptions options_;
  std::vector<Track> tracks_;
  int64_t distinct_ = 0;
};

}  // namespace maskwright
