#pragma once

#include <opencv2/core.hpp>

#include <cstdint>
#include <deque>
#include <filesystem>
#include <optional>
#include <string>

#include <maskwright/core/io/child_process.h>
#include <maskwright/data/video/ffmpeg.h>

namespace maskwright {

struct VideoFrame {
  cv::Mat image;    // CV_8UC3 RGB, as a player shows it: upright, and with square pixels.
  double time = 0;  // In seconds from the first frame.
};

/// Every frame of a file's first video stream, once each and all of one size.
class VideoReader {
 public:
  VideoReader(const Ffmpeg& ffmpeg, const std::filesystem::path& file);

  /// Nothing at the end. A damaged file gives the frames that can be read, and then a warning; if
  /// there are none it throws an InputError.
  [[nodiscard]] std::optional<VideoFrame> next();

  /// What the file claims, once a frame is read. `expected_frames` is 0 if it does not say.
  [[nodiscard]] FrameRate rate() const { return rate_; }
  [[nodiscard]] int64_t expected_frames() const { return std::llround(duration_ / rate_.period()); }

 private:
  void note(const std::string& line);
  [[nodiscard]] cv::Mat read_image();
  [[nodiscard]] double take_time();
  void finish();

  std::filesystem::path file_;
  FrameRate rate_;
  double duration_ = 0;
  double tick_ = 0;            // The seconds in a unit of time stamps.
  std::deque<double> stamps_;  // Of frames on their way, in seconds; NaN if one has none.
  double start_ = 0;           // The stamp that stands for time 0.
  double time_ = 0;
  int64_t frames_ = 0;
  std::string error_;  // The first.
  bool ended_ = false;
  ChildProcess process_;
};

}  // namespace maskwright
