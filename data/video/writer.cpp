#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include <maskwright/core/io/seal.h>
#include <maskwright/data/video/writer.h>

// Bare frames carry no times, so they reach ffmpeg in the least Matroska that it reads.
namespace maskwright {
namespace {

using namespace std::string_literals;

// Matroska's elements.
enum Element : uint32_t {
  kHeader = 0x1A45DFA3,
  kDocType = 0x4282,
  kSegment = 0x18538067,
  kInfo = 0x1549A966,
  kTimestampScale = 0x2AD7B1,
  kTracks = 0x1654AE6B,
  kTrackEntry = 0xAE,
  kTrackNumber = 0xD7,
  kTrackType = 0x83,
  kCodec = 0x86,
  kDefaultDuration = 0x23E383,
  kVideo = 0xE0,
  kWidth = 0xB0,
  kHeight = 0xBA,
  kPixelFormat = 0x2EB524,
  kCluster = 0x1F43B675,
  kTimestamp = 0xE7,
  kSimpleBlock = 0xA3,
};

constexpr uint64_t kUnknownSize = (uint64_t{1} << 56) - 1;
constexpr int kLeastTicks = 10000;  // In a second of the MP4 file.

std::string big_endian(uint64_t number, int bytes) {
  std::string text;
  while (bytes-- > 0) text += static_cast<char>(number >> (8 * bytes));
  return text;
}

std::string opening(Element id, uint64_t size) {
  const std::string name = big_endian(id, 4);
  return name.substr(name.find_first_not_of('\0')) + '\x01' + big_endian(size, 7);
}

std::string element(Element id, const std::string& body) { return opening(id, body.size()) + body; }
std::string element(Element id, uint64_t number) { return element(id, big_endian(number, 8)); }

std::string stream_start(cv::Size size, FrameRate rate) {
  const std::string video = element(kWidth, size.width) + element(kHeight, size.height) +
                            element(kPixelFormat, "RGB\x18");
  const std::string track =
      element(kTrackNumber, 1) + element(kTrackType, 1) + element(kCodec, "V_UNCOMPRESSED") +
      element(kDefaultDuration, std::llround(1e9 * rate.period())) + element(kVideo, video);
  return element(kHeader, element(kDocType, "matroska")) + opening(kSegment, kUnknownSize) +
         element(kInfo, element(kTimestampScale, 1000)) +
         element(kTracks, element(kTrackEntry, track));
}

std::string frame_start(int64_t microseconds, size_t bytes) {
  const std::string block = "\x81\0\0\x80"s;  // Track 1, at the cluster's time, a key frame.
  const std::string start =
      element(kTimestamp, microseconds) + opening(kSimpleBlock, block.size() + bytes) + block;
  return opening(kCluster, start.size() + bytes) + start;
}

std::vector<std::string> encoding(const std::filesystem::path& file, FrameRate rate) {
  const int ticks = rate.frames * (kLeastTicks / rate.frames + 1);
  return {"-vf",
          "pad=ceil(iw/2)*2:ceil(ih/2)*2,scale=out_color_matrix=bt709,format=yuv420p",
          "-colorspace",
          "bt709",
          "-color_primaries",
          "bt709",
          "-color_trc",
          "bt709",
          "-enc_time_base",
          fmt::format("1:{}", ticks),
          "-c:v",
          "libx264",
          "-preset",
          "veryfast",
          "-crf",
          "20",
          "-bf",
          "0",
          "-movflags",
          "+faststart",
          "-f",
          "mp4",
          Ffmpeg::file_argument(file)};
}

}  // namespace

VideoWriter::VideoWriter(const Ffmpeg& ffmpeg, const std::filesystem::path& file, FrameRate rate)
    : rate_(rate),
      file_(file),
      process_(
          ffmpeg.command("error", {"-f", "matroska", "-i", "pipe:0"}, encoding(file_.path(), rate)),
          [this](const std::string& line) {
            if (error_.empty()) error_ = Ffmpeg::error_in(line);
          }) {}

void VideoWriter::fail() const {
  throw std::runtime_error(fmt::format(
      "{}: cannot write (ffmpeg: {}); that needs room on the disk, and an ffmpeg with libx264",
      file_.output().string(), error_.empty() ? "it ended without a message" : error_));
}

void VideoWriter::send(std::string_view bytes) {
  if (process_.write(bytes)) return;
  process_.finish();
  fail();
}

void VideoWriter::add(const cv::Mat& image, double time) {
  if (size_.empty()) send(stream_start(size_ = image.size(), rate_));
  if (image.size() != size_ || image.type() != CV_8UC3)
    throw std::invalid_argument("VideoWriter: wanted RGB frames of one size");
  const cv::Mat whole = image.isContinuous() ? image : image.clone();
  const std::string_view bytes(whole.ptr<char>(), whole.total() * whole.elemSize());
  microseconds_ = std::max<int64_t>(microseconds_, std::llround(time * 1e6));
  send(frame_start(microseconds_, bytes.size()));
  send(bytes);
  microseconds_ += std::min<int64_t>(1'000'000 / kLeastTicks, std::llround(5e5 * rate_.period()));
}

void VideoWriter::finish(std::string_view kind) {
  if (!process_.finish()) fail();
  // Players skip a box of this type.
  file_.append(big_endian(8 + seal_for({}, kind, 0).size(), 4) + "free");
  file_.publish(kind);
}

}  // namespace maskwright
