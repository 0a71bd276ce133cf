#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <array>
#include <cctype>

#include <maskwright/core/io/files.h>
#include <maskwright/core/io/output_guard.h>
#include <maskwright/core/limits.h>
#include <maskwright/core/log.h>
#include <maskwright/data/image/codecs.h>
#include <maskwright/data/image/formats.h>
#include <maskwright/data/image/image.h>
#include <maskwright/data/image/pixels.h>
#include <maskwright/data/image/tiff.h>

namespace maskwright {
namespace fs = std::filesystem;
namespace {

cv::Mat decode_by_signature(std::string_view bytes, const std::string& name, bool alpha) {
  if (bytes.empty()) refuse("{}: the file is empty; copy the image again", name);
  cv::Mat pixels;
  if (is_png(bytes)) {
    pixels = decode_png(bytes, alpha);
  } else if (bytes.starts_with("BM")) {
    pixels = decode_bmp(bytes, name, alpha);
  } else if (bytes.starts_with("RIFF")) {
    pixels = decode_webp(bytes, name, alpha);
  } else if (bytes.size() > 2 && bytes[0] == 'P' && bytes[1] >= '1' && bytes[1] <= '6') {
    pixels = decode_pnm(bytes, name);
  } else {
    pixels = decode_with_opencv(bytes, name, alpha);
  }
  if (pixels.empty()) refuse_undecoded(bytes, name);
  return pixels;
}

cv::Mat transposed(const cv::Mat& pixels) {
  if (pixels.channels() <= 4) return pixels.t();
  std::vector<cv::Mat> planes;  // OpenCV transposes pixels of a few sizes only.
  cv::split(pixels, planes);
  for (cv::Mat& plane : planes) plane = cv::Mat(plane.t());
  cv::Mat turned;
  cv::merge(planes, turned);
  return turned;
}

cv::Mat turn_upright(cv::Mat pixels, int orientation) {
  if (orientation > 4) pixels = transposed(pixels);
  // What remains for 1 to 4, and for 5 to 8 once transposed, as cv::flip's code.
  constexpr std::array kFlips{1, -1, 0};
  if (const int turn = (orientation - 1) % 4; turn > 0) cv::flip(pixels, pixels, kFlips[turn - 1]);
  return pixels;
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

StoredImage decode_stored(std::string_view bytes, const std::string& name,
                          const StoredOptions& options) {
  StoredImage image;
  int orientation = 1;
  if (is_tiff(bytes)) {
    image = decode_tiff(bytes, name, options, orientation);
  } else if (options.page > 1) {
    refuse("{}: there is no page {}; only a TIFF has more than one", name, options.page);
  } else if (is_jpeg(bytes) || is_png(bytes)) {
    // Probing first refuses a size past the limit before memory is taken for it.
    const ImageInfo info = probe_image(bytes, name);
    orientation = info.orientation;
    image.alpha = options.alpha && info.alpha;
    image.samples =
        info.lossy ? decode_jpeg(bytes, name) : decode_by_signature(bytes, name, image.alpha);
    if (image.alpha && info.channels == 2) image.samples = take_channels(image.samples, {0, 3});
  } else {
    orientation = webp_orientation(bytes);
    image.samples = decode_by_signature(bytes, name, options.alpha);
    image.alpha = image.samples.channels() == 4;
  }
  if (options.upright) image.samples = turn_upright(image.samples, orientation);
  return image;
}

cv::Mat samples_of(const StoredImage& image) {
  cv::Mat samples = image.samples;
  if (!image.from_pages && samples.channels() == 2) samples = take_channels(samples, {0});
  if (!image.from_pages && samples.channels() == 4) samples = take_channels(samples, {0, 1, 2});
  if (image.bits == 1 && image.palette.empty()) return samples * 255;
  if (samples.depth() != CV_64F) return samples;
  cv::Mat whole;
  cv::Mat back;
  samples.convertTo(whole, CV_32S);
  whole.convertTo(back, CV_64F);
  return cv::countNonZero(back.reshape(1) == samples.reshape(1)) == samples.reshape(1).size().area()
             ? whole
             : samples;
}

cv::Mat decode_samples(std::string_view bytes, const std::string& name, bool upright) {
  return samples_of(decode_stored(bytes, name, {.upright = upright}));
}

cv::Mat decode_image(std::string_view bytes, const std::string& name,
                     const DecodeOptions& options) {
  return to_8_bit_image(decode_stored(bytes, name, {.upright = options.upright}), options.channels);
}

cv::Mat to_8_bit_image(const cv::Mat& image, int channels) {
  return to_8_bit_image(StoredImage{image}, channels);
}

cv::Mat read_image(const fs::path& file, const DecodeOptions& options) {
  return decode_image(read_file(file), file.string(), options);
}

std::string encode_image(const cv::Mat& image, const std::string& extension, int jpeg_quality) {
  const bool png = extension == ".png";
  const bool plain = !image.empty() && image.channels() != 2 && image.channels() <= 4;
  if (plain && (png || extension == ".jpg" || extension == ".jpeg")) {
    cv::Mat pixels = image;
    if (image.depth() != CV_8U && !(png && image.depth() == CV_16U)) image.convertTo(pixels, CV_8U);
    if (png) return encode_png(pixels);
    return encode_jpeg(pixels.channels() == 4 ? take_channels(pixels, {0, 1, 2}) : pixels,
                       jpeg_quality);
  }
  std::string bytes = encode_with_opencv(image, extension);
  if (bytes.empty()) {
    refuse("cannot write a {}x{} image as \"{}\"; use .png", image.cols, image.rows, extension);
  }
  return bytes;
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
