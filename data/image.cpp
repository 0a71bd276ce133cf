#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <array>
#include <cctype>
#include <limits>

#include <maskwright/core/files.h>
#include <maskwright/core/limits.h>
#include <maskwright/core/log.h>
#include <maskwright/data/image.h>
#include <maskwright/data/image_formats.h>

namespace maskwright {
namespace fs = std::filesystem;
namespace {

cv::Mat decode_with_opencv(std::string_view bytes, const std::string& name) {
  if (bytes.empty()) refuse("{}: the file is empty; copy the image again", name);
  cv::Mat pixels;
  try {
    if (bytes.size() <= std::numeric_limits<int>::max()) {
      pixels =
          cv::imdecode(cv::_InputArray(reinterpret_cast<const uint8_t*>(bytes.data()),
                                       static_cast<int>(bytes.size())),
                       cv::IMREAD_ANYDEPTH | cv::IMREAD_ANYCOLOR | cv::IMREAD_IGNORE_ORIENTATION);
    }
  } catch (const cv::Exception& error) {
    refuse("{}: the image is damaged, or past the limit of {} pixels: {}", name, kMaxImagePixels,
           error.err);
  }
  if (pixels.empty()) {
    refuse("{}: is damaged or not an image (JPEG, PNG, TIFF, BMP, WebP or PNM)", name);
  }
  if (pixels.channels() > 1) cv::cvtColor(pixels, pixels, cv::COLOR_BGR2RGB);
  return pixels;
}

cv::Mat turn_upright(cv::Mat pixels, int orientation) {
  if (orientation > 4) pixels = pixels.t();
  // What remains for 1 to 4, and for 5 to 8 once transposed, as cv::flip's code.
  constexpr std::array kFlips{1, -1, 0};
  if (const int turn = (orientation - 1) % 4; turn > 0) cv::flip(pixels, pixels, kFlips[turn - 1]);
  return pixels;
}

cv::Mat to_8_bits(cv::Mat pixels) {
  if (pixels.depth() == CV_8U) return pixels;
  double low = 0;
  double high = 65535;
  if (pixels.depth() != CV_16U) {  // Signed and floating-point samples have no agreed range.
    cv::minMaxIdx(pixels.reshape(1), &low, &high);
    low = std::min(low, 0.0);
    high = high <= 1 ? 1 : std::max(high, 255.0);
  }
  pixels.convertTo(pixels, CV_8U, 255 / (high - low), -low * 255 / (high - low));
  return pixels;
}

std::string lower_extension(const fs::path& file) {
  std::string extension = file.extension().string();
  std::ranges::transform(extension, extension.begin(),
                         [](unsigned char c) { return std::tolower(c); });
  return extension;
}

bool has_image_extension(const fs::path& file) {
  constexpr auto kExtensions = std::to_array<std::string_view>(
      {".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".ppm", ".pgm", ".pbm"});
  return std::ranges::count(kExtensions, lower_extension(file)) > 0;
}

}  // namespace

cv::Mat decode_samples(std::string_view bytes, const std::string& name, bool upright) {
  // Probing first refuses a size past the limit before memory is taken for it.
  const ImageInfo info = is_jpeg(bytes) || is_png(bytes) ? probe_image(bytes, name) : ImageInfo();
  const cv::Mat pixels =
      is_jpeg(bytes) ? decode_jpeg(bytes, name) : decode_with_opencv(bytes, name);
  return turn_upright(pixels, upright ? info.orientation : 1);
}

cv::Mat decode_image(std::string_view bytes, const std::string& name,
                     const DecodeOptions& options) {
  cv::Mat pixels = to_8_bits(decode_samples(bytes, name, options.upright));
  if (pixels.channels() != options.channels) {
    cv::cvtColor(pixels, pixels, options.channels == 1 ? cv::COLOR_RGB2GRAY : cv::COLOR_GRAY2RGB);
  }
  return pixels;
}

cv::Mat read_image(const fs::path& file, const DecodeOptions& options) {
  return decode_image(read_file(file), file.string(), options);
}

std::string encode_image(const cv::Mat& image, const std::string& extension, int jpeg_quality) {
  cv::Mat bgr;
  if (image.channels() == 3) cv::cvtColor(image, bgr, cv::COLOR_RGB2BGR);
  std::vector<int> settings;
  if (extension == ".jpg" || extension == ".jpeg")
    settings = {cv::IMWRITE_JPEG_QUALITY, jpeg_quality};
  std::vector<uint8_t> bytes;
  if (!cv::haveImageWriter(extension) ||
      !cv::imencode(extension, bgr.empty() ? image : bgr, bytes, settings)) {
    refuse("cannot write a {}x{} image as \"{}\"; use .png", image.cols, image.rows, extension);
  }
  return {bytes.begin(), bytes.end()};
}

void write_image(const fs::path& file, const cv::Mat& image) {
  write_file(file, encode_image(image, lower_extension(file)));
}

std::vector<fs::path> list_images(const fs::path& folder) {
  std::vector<fs::path> files;
  try {
    if (!fs::is_directory(folder)) refuse("{}: there is no such folder", folder.string());
    const fs::recursive_directory_iterator end;
    for (fs::recursive_directory_iterator entry(folder); entry != end; ++entry) {
      const std::string name = entry->path().filename().string();
      if (name.starts_with('.') || name == "__MACOSX") {
        entry.disable_recursion_pending();
      } else if (has_image_extension(name) && !entry->is_directory()) {
        files.push_back(entry->path());
      }
    }
  } catch (const fs::filesystem_error& error) {
    refuse("{}: cannot be listed: {}", folder.string(), error.code().message());
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace maskwright
