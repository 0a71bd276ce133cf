#include <isa-l/crc.h>
#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <cmath>

#include <maskwright/core/batch_layout.h>
#include <maskwright/core/io/files.h>
#include <maskwright/core/log.h>
#include <maskwright/data/image/formats.h>
#include <maskwright/data/image/pixels.h>
#include <maskwright/data/reading.h>
#include <maskwright/data/semantic/coding.h>

namespace maskwright {
namespace {

using Color = std::array<int, 3>;

/// OpenCV gives only a palette PNG's colours, so this makes entry i the grey level i.
/// Returns the palette that was there, which is empty for other files.
std::vector<Color> replace_palette(std::string& bytes) {
  constexpr size_t kColorTypeAt = 9;
  constexpr char kIndexed = 3;
  const std::string_view header = is_png(bytes) ? find_png_chunk(bytes, "IHDR") : "";
  if (header.size() <= kColorTypeAt || header[kColorTypeAt] != kIndexed) return {};
  const std::string_view chunk = find_png_chunk(bytes, "PLTE");
  if (chunk.empty()) return {};
  auto* entries = reinterpret_cast<uint8_t*>(bytes.data()) + (chunk.data() - bytes.data());
  std::vector<Color> palette;
  for (size_t at = 0; at + 3 <= chunk.size(); at += 3) {
    palette.push_back({entries[at], entries[at + 1], entries[at + 2]});
    std::fill_n(entries + at, 3, at / 3);
  }
  const uint32_t crc = crc32_gzip_refl(0, entries - 4, chunk.size() + 4);  // With the chunk's type.
  for (size_t i = 0; i < 4; ++i) entries[chunk.size() + i] = crc >> (24 - 8 * i);
  return palette;
}

/// A TIFF's palette counts as a PNG's does. One of greys gives the values, as it always has.
cv::Mat apply_palette(const StoredImage& mask, const LabelCoding& coding) {
  const bool grey = std::ranges::all_of(mask.palette, [](const cv::Vec3b& color) {
    return color[0] == color[1] && color[1] == color[2];
  });
  const bool by_color = !mask.palette.empty() && (grey || !coding.label_of_color.empty());
  return by_color ? expanded(mask).samples : samples_of(mask);
}

/// Rasterized labels often call the background no data, so a value that can be a class stays one.
void ignore_no_data(cv::Mat& samples, const StoredImage& mask, const LabelCoding& coding) {
  const int ignored = coding.ignore_value;
  if (samples.depth() == CV_8U || ignored < 0 || ignored > 255) return;
  const bool floats = samples.depth() >= CV_32F;
  const bool beyond = mask.no_data && !(*mask.no_data >= 0 && *mask.no_data <= 255);
  if (!floats && !beyond) return;
  const NoData no_data({.samples = mask.samples, .no_data = beyond ? mask.no_data : std::nullopt},
                       {});
  cv::Mat_<double> values(samples.reshape(1));
  for (double& value : values) {
    if (no_data.holds(value))
      value = ignored;
    else if (samples.depth() == CV_16U && value == 65535)
      value = 255;
  }
  samples = static_cast<cv::Mat&>(values).reshape(samples.channels());
}

/// Labels are numbers, not brightness, so deeper samples are not scaled.
cv::Mat to_bytes(cv::Mat samples, const std::string& file) {
  if (samples.depth() == CV_8U) return samples;
  cv::Mat flat = samples.reshape(1);
  if (samples.depth() == CV_16U) flat.setTo(255, flat == 65535);
  double low = 0;
  double high = 0;
  cv::minMaxIdx(flat, &low, &high);
  if (low < 0 || high > 255) {
    refuse("{}: has the value {}, but mask values go from 0 to 255", file, low < 0 ? low : high);
  }
  cv::Mat bytes;
  samples.convertTo(bytes, CV_8U);
  return bytes;
}

[[noreturn]] void refuse_color(const std::string& file, const Color& color,
                               const LabelCoding& coding) {
  refuse("{}: has the colour [{}], {}", file, fmt::join(color, ", "),
         coding.label_of_color.empty() ? "but there is no colour table; give each of data.classes "
                                         "a color, or save masks as grey or palette PNG"
                                       : "which is the color of none of data.classes");
}

/// `palette` is empty unless the pixels are indices into it.
cv::Mat look_up_colors(const cv::Mat& rgb, const std::vector<Color>& palette,
                       const LabelCoding& coding, const std::string& file) {
  const auto label_of = [&](const cv::Vec3b& pixel) {
    const Color color =
        pixel[0] < palette.size() ? palette[pixel[0]] : Color{pixel[0], pixel[1], pixel[2]};
    const auto found = coding.label_of_color.find(color);
    if (found != coding.label_of_color.end()) return found->second;
    const bool is_grey = pixel[0] == pixel[1] && pixel[1] == pixel[2];
    if (is_grey && pixel[0] == coding.ignore_value) return kIgnoreLabel;
    const auto by_value = coding.label_of_value.find(pixel[0]);
    if (!is_grey || !palette.empty() || by_value == coding.label_of_value.end())
      refuse_color(file, color, coding);
    return by_value->second;
  };
  cv::Mat labels(rgb.size(), CV_8UC1);
  for (int y = 0; y < rgb.rows; ++y) {
    const auto* row = rgb.ptr<cv::Vec3b>(y);
    uint8_t* out = labels.ptr(y);
    for (int x = 0; x < rgb.cols; ++x)
      out[x] = x > 0 && row[x] == row[x - 1] ? out[x - 1] : label_of(row[x]);
  }
  return labels;
}

/// The common value of three channels that differ by no more than `tolerance`.
cv::Mat to_grey(const cv::Mat& rgb, int tolerance, const LabelCoding& coding,
                const std::string& file) {
  std::array<cv::Mat, 3> planes;
  cv::split(rgb, planes.data());
  for (const int other : {0, 2}) {
    if (cv::norm(planes[1], planes[other], cv::NORM_INF) <= tolerance) continue;
    cv::Mat difference;
    cv::absdiff(planes[1], planes[other], difference);
    cv::Point where;
    cv::minMaxLoc(difference, nullptr, nullptr, nullptr, &where);
    const auto& pixel = rgb.at<cv::Vec3b>(where);
    if (tolerance > 0)
      refuse("{}: is a colour JPEG, whose colours are not exact; save the masks as PNG", file);
    refuse_color(file, {pixel[0], pixel[1], pixel[2]}, coding);
  }
  return planes[1];
}

}  // namespace

MaskPixels read_mask_file(const std::string& path, int page, const LabelCoding& coding) {
  constexpr int kJpegColorNoise = 64;
  const std::string file = page_name(path, page);
  // Of a stack, only the one page is read.
  std::string bytes = page > 0 ? "" : read_file(path);
  const std::vector<Color> palette = replace_palette(bytes);
  const StoredImage mask =
      page > 0 ? read_stored({.bytes = {path}, .page = page}) : decode_stored(bytes, file);
  cv::Mat samples = apply_palette(mask, coding);
  if (mask.from_pages || (samples.channels() != 1 && samples.channels() != 3)) {
    refuse("{}: has {} channels, but a mask has one value or one colour for each pixel", file,
           mask.samples.channels());
  }
  ignore_no_data(samples, mask, coding);
  samples = to_bytes(samples, file);
  const bool lossy = is_jpeg(bytes);
  const MaskPixels::Kind kind = lossy ? MaskPixels::Kind::kLossy : MaskPixels::Kind::kValues;
  if (samples.channels() == 1) return {samples, kind};
  if (!lossy && !coding.label_of_color.empty()) {
    return {look_up_colors(samples, palette, coding, file), MaskPixels::Kind::kLabels};
  }
  return {to_grey(samples, lossy ? kJpegColorNoise : 0, coding, file), kind};
}

}  // namespace maskwright
