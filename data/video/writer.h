#pragma once

#include <opencv2/core.hpp>

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include <maskwright/core/io/child_process.h>
#include <maskwright/core/io/scratch_file.h>
#include <maskwright/data/video/ffmpeg.h>

namespace maskwright {

/// An MP4 file of H.264 in yuv420p, which appears with `finish`. An odd side gets a pixel of black.
class VideoWriter {
 public:
  VideoWriter(const Ffmpeg& ffmpeg, const std::filesystem::path& file, FrameRate rate);

  /// image: CV_8UC3 RGB, all of one size. time: in seconds; it rises from 0.
  void add(const cv::Mat& image, double time);

  /// Seals it as `kind`.
  void finish(std::string_view kind);

 private:
  void send(std::string_view bytes);
  [[noreturn]] void fail() const;

  FrameRate rate_;
  cv::Size size_;
  int64_t microseconds_ = 0;  // The earliest that the next frame may have.
  std::string error_;         // The first.
  ScratchFile file_;
  ChildProcess process_;
};

}  // namespace maskwright
