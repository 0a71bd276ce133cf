#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <array>
#include <cctype>
#include <limits>

#include <maskwright/core/io/files.h>
#include <maskwright/core/io/output_guard.h>
#include <maskwright/core/limits.h>
#include <maskwright/core/log.h>
#include <maskwright/data/image/formats.h>
#include <maskwright/data/image/image.h>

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

cv::Mat to_8_bits(const cv::Mat& pixels) {
  if (pixels.depth() == CV_8U) return pixels;
  double low = 0;
  double high = 65535;
  if (pixels.depth() != CV_16U) {  // Signed and floating-point samples have no agreed range.
    cv::minMaxIdx(pixels.reshape(1), &low, &high);
    low = std::min(low, 0.0);
    high = high <= 1 ? 1 : std::max(high, 255.0);
  }
  cv::Mat bytes;
  pixels.convertTo(bytes, CV_8U, 255 / (high - low), -low * 255 / (high - low));
  return bytes;
}

/// `above` holds the folders on the way here, to which a link may lead back.
void add_images(const fs::path& folder, std::vector<fs::path> above, std::vector<fs::path>& files) {
  const fs::path real = fs::canonical(folder);
  if (std::ranges::count(above, real) > 0) return;
  above.push_back(real);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with('.') || name == "__MACOSX") continue;
    std::error_code broken;
    if (entry.is_directory(broken)) {
      add_images(entry.path(), above, files);
    } else if (has_image_extension(name)) {
      files.push_back(entry.path());
    } else if (broken) {
      log_warning("{}: is a link that cannot be followed: {}", entry.path().string(),
                  broken.message());
    }
  }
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
  return to_8_bit_image(decode_samples(bytes, name, options.upright), options.channels);
}

cv::Mat to_8_bit_image(const cv::Mat& image, int channels) {
  if (image.empty()) refuse("the image is empty; cv::imread gives that for a file it cannot read");
  if (image.dims != 2 || image.channels() > 4) {
    refuse("the image has {} dimensions and {} channels; give grey or RGB, with or without alpha",
           image.dims, image.channels());
  }
  cv::Mat pixels = image;
  if (image.channels() % 2 == 0) {
    std::vector<cv::Mat> planes;
    cv::split(image, planes);
    planes.pop_back();
    pixels.release();
    cv::merge(planes, pixels);
  }
  pixels = to_8_bits(pixels);
  if (pixels.channels() == channels) return pixels;
  cv::Mat converted;
  cv::cvtColor(pixels, converted, channels == 1 ? cv::COLOR_RGB2GRAY : cv::COLOR_GRAY2RGB);
  return converted;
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

std::vector<fs::path> list_images(const fs::path& folder) {
  std::vector<fs::path> files;
  try {
    if (!fs::is_directory(folder)) refuse("{}: there is no such folder", folder.string());
    add_images(folder, {}, files);
  } catch (const fs::filesystem_error& error) {
    refuse("{}: cannot be listed: {}", error.path1().string(), error.code().message());
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace maskwright
