#include <cmath>
#include <cstdio>
#include <regex>

#include <maskwright/core/log.h>
#include <maskwright/data/image/formats.h>
#include <maskwright/data/video/reader.h>

namespace maskwright {

// Frames come as PPM images, which state their size. The showinfo filter logs each one's time stamp
// before the frame is written.
VideoReader::VideoReader(const Ffmpeg& ffmpeg, const std::filesystem::path& file)
    : file_(file),
      process_(ffmpeg.command("info", {"-i", Ffmpeg::file_argument(file)},
                              {"-map", "0:V:0", "-vf", "showinfo=checksum=0,scale=round(iw*sar):ih",
                               "-enc_time_base", "1:1000000", "-pix_fmt", "rgb24", "-c:v", "ppm",
                               "-f", "image2pipe", "pipe:1"}),
               [this](const std::string& line) { note(line); }) {}

void VideoReader::note(const std::string& line) {
  static const std::regex kFrame(R"(n: *\d+ pts: *(-?\d{1,18}|NOPTS) +pts_time:)");
  static const std::regex kConfig(
      R"(config in time_base: (\d{1,10})/(\d{1,10}), frame_rate: (\d{1,9})/(\d{1,9}))");
  static const std::regex kDuration(R"( Duration: (\d{1,6}):(\d\d):(\d\d)\.(\d\d),)");
  constexpr size_t kLongest = 300;  // All that we look for comes sooner.
  const std::string start = line.substr(0, kLongest);
  std::smatch parts;
  const auto number = [&](int part) { return std::stoll(parts[part]); };
  const auto real = [&](int part) { return static_cast<double>(number(part)); };
  if (std::regex_search(start, parts, kFrame)) {
    stamps_.push_back(parts[1] == "NOPTS" ? NAN : real(1) * tick_);
  } else if (std::regex_search(start, parts, kConfig)) {
    tick_ = real(1) / real(2);
    if (number(3) > 0 && number(4) > 0)
      rate_ = {static_cast<int>(number(3)), static_cast<int>(number(4))};
  } else if (std::regex_search(start, parts, kDuration)) {
    duration_ = real(1) * 3600 + real(2) * 60 + real(3) + real(4) / 100;
  } else if (error_.empty()) {
    error_ = Ffmpeg::error_in(line);
  }
}

cv::Mat VideoReader::read_image() {
  std::string header;
  for (int lines = 0; lines < 3;) {
    char c = 0;
    if (process_.read({&c, 1}) == 0 || header.size() > 32) return {};
    header += c;
    lines += c == '\n' ? 1 : 0;
  }
  int width = 0;
  int height = 0;
  if (std::sscanf(header.c_str(), "P6 %9d %9d", &width, &height) != 2) return {};
  cv::Mat image(checked_size(width, height, file_.string()), CV_8UC3);
  const std::span bytes(image.ptr<char>(), image.total() * image.elemSize());
  return process_.read(bytes) == bytes.size() ? image : cv::Mat();
}

double VideoReader::take_time() {
  const double stamp = stamps_.empty() ? NAN : stamps_.front();
  if (!stamps_.empty()) stamps_.pop_front();
  if (frames_ > 0 && stamp - start_ > time_) return time_ = stamp - start_;
  // Clips that were joined have stamps that start again.
  if (frames_ > 0) time_ += rate_.period();
  start_ = stamp - time_;
  return time_;
}

void VideoReader::finish() {
  ended_ = true;
  if (!process_.finish() && error_.empty()) error_ = "it failed without a message";
  if (error_.find("matches no streams") != std::string::npos)
    refuse("{}: has no video stream", file_.string());
  if (frames_ == 0) {
    refuse("{}: is no video, or is cut off or damaged (ffmpeg: {}); copy it again", file_.string(),
           error_.empty() ? "it has no frames" : error_);
  }
  if (error_.empty()) return;
  log_warning("{}: is cut off or damaged (ffmpeg: {}); the {} that could be read are used",
              file_.string(), error_, count_of(frames_, "frame"));
}

std::optional<VideoFrame> VideoReader::next() {
  if (ended_) return std::nullopt;
  VideoFrame frame{read_image()};
  if (frame.image.empty()) {
    finish();
    return std::nullopt;
  }
  frame.time = take_time();
  ++frames_;
  return frame;
}

}  // namespace maskwright
