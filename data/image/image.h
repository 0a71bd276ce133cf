#pragma once

#include <opencv2/core.hpp>

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include <maskwright/core/array.h>
#include <maskwright/core/log.h>
#include <maskwright/core/spec.h>

// Images are CV_8UC3 in RGB order, or CV_8UC1; data/image/pixels.h has deeper ones. Faults throw an
// InputError that starts with `name`.
namespace maskwright {

struct ImageInfo {
  cv::Size stored;
  int orientation = 1;  // EXIF's, 1 to 8.
  bool lossy = false;   // JPEG.
  int pages = 1;        // The images in a stack.
  int channels = 3;     // With alpha.
  int bits = 8;
  bool alpha = false;
  int paged_channels = 1;  // The pages of a TIFF that are this image's channels.

  /// The pages that can be asked for by number.
  [[nodiscard]] int slices() const { return pages > 1 ? pages : paged_channels; }

  [[nodiscard]] cv::Size upright() const {
    return orientation > 4 ? cv::Size(stored.height, stored.width) : stored;
  }
};

/// Finds an image's size and that it is not cut off. JPEG, PNG and TIFF are not decoded for it.
/// `page` is that of a stack, from 1.
[[nodiscard]] ImageInfo probe_image(std::string_view bytes, const std::string& name, int page = 0);

struct DecodeOptions {
  int channels = 3;
  bool upright = true;  // Apply the EXIF orientation.
};

/// Grey or RGB, with or without alpha and of any depth, as `decode_image` gives it from a file.
[[nodiscard]] cv::Mat to_8_bit_image(const cv::Mat& image, int channels);

/// Grey, palette, alpha, CMYK and 16-bit images give what their 8-bit RGB copy gives.
[[nodiscard]] cv::Mat decode_image(std::string_view bytes, const std::string& name,
                                   const DecodeOptions& options = {});

[[nodiscard]] cv::Mat read_image(const std::filesystem::path& file,
                                 const DecodeOptions& options = {});

/// extension: ".png" or ".jpg".
[[nodiscard]] std::string encode_image(const cv::Mat& image, const std::string& extension,
                                       int jpeg_quality = 92);

/// The image files in and below a folder, sorted. Links are followed, and hidden files and folders
/// are left out.
[[nodiscard]] std::vector<std::filesystem::path> list_images(const std::filesystem::path& folder);

/// Where an image lies in a model's input. Pixel i spans [i, i + 1).
struct Placement {
  cv::Size image;  // Its own size.
  cv::Rect area;   // What it is resized to, in input pixels. It overhangs for a crop or a tile.

  [[nodiscard]] double scale_x() const { return static_cast<double>(area.width) / image.width; }
  [[nodiscard]] double scale_y() const { return static_cast<double>(area.height) / image.height; }
  [[nodiscard]] cv::Point2d to_input(cv::Point2d p) const {
    return {p.x * scale_x() + area.x, p.y * scale_y() + area.y};
  }
  [[nodiscard]] cv::Point2d to_image(cv::Point2d p) const {
    return {(p.x - area.x) / scale_x(), (p.y - area.y) / scale_y()};
  }
};

/// kPadCorner for Mask R-CNN, and `data.fit` for UNet.
[[nodiscard]] Fit input_fit(const Spec& spec);

/// `data.image_size`, which must be set.
[[nodiscard]] cv::Size input_size(const Spec& spec);

/// The padded fits scale by min(H / h, W / w).
[[nodiscard]] Placement fit_image(cv::Size image, cv::Size input, Fit fit);

/// Resizes `image` into the part of `placement.area` that lies in `input`, and blackens the rest.
/// `input` has the image's type and is written in place.
void place_image(const cv::Mat& image, const Placement& placement, Interpolation interpolation,
                 cv::Mat input);

/// Entry `n` of uint8 or float32 [N, H, W, C] or [N, H, W], sharing its memory.
[[nodiscard]] cv::Mat image_view(const Array& images, int64_t n);

}  // namespace maskwright
