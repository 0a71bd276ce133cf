#pragma once

#include <opencv2/core.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <maskwright/core/log.h>
#include <maskwright/data/image/image.h>

// What the readers of images and of masks share. Faults throw an InputError that starts with
// `name`.
namespace maskwright {

/// An image as its file holds it.
struct StoredImage {
  // Colours are in RGB order. Whole numbers that CV_32S cannot hold are CV_64F.
  cv::Mat samples;
  int bits = 0;                    // Of a sample in the file, where its type does not tell.
  bool alpha = false;              // The file calls its last channel transparency.
  bool from_pages = false;         // Each channel was a page of a TIFF.
  std::optional<double> no_data;   // The value that stands for no measurement.
  std::vector<cv::Vec3b> palette;  // A TIFF's colours, of which the samples are indices.
};

struct StoredOptions {
  bool upright = true;  // Apply the orientation.
  int page = 0;         // Of a stack, from 1. 0 is the file as one image: its first.
  bool alpha = false;   // Keep that of formats other than TIFF, whose alpha may be a measurement.
  bool pages_as_channels = false;  // With page 0.
};

[[nodiscard]] StoredImage decode_stored(std::string_view bytes, const std::string& name,
                                        const StoredOptions& options = {});

/// The numbers as stored, without alpha; a TIFF's palette is not applied, and one bit is 0 or 255.
/// `upright` applies the EXIF orientation.
[[nodiscard]] cv::Mat decode_samples(std::string_view bytes, const std::string& name, bool upright);
[[nodiscard]] cv::Mat samples_of(const StoredImage& image);

[[nodiscard]] bool is_jpeg(std::string_view bytes);
[[nodiscard]] bool is_png(std::string_view bytes);
[[nodiscard]] bool is_tiff(std::string_view bytes);

/// The data of the first such chunk before the pixels; empty if there is none.
[[nodiscard]] std::string_view find_png_chunk(std::string_view bytes, std::string_view type);

/// The data of the first such chunk; empty if there is none, or the file is no WebP.
[[nodiscard]] std::string_view find_webp_chunk(std::string_view bytes, std::string_view type);

/// What `probe_image` gives for a file, from its first bytes and its last, which do not overlap.
/// Empty unless they show a sound JPEG or PNG.
[[nodiscard]] std::optional<ImageInfo> probe_ends(std::string head, std::string_view tail);

/// CV_8UC1 or RGB, as stored. Unlike OpenCV, it refuses data that decodes only in part.
[[nodiscard]] cv::Mat decode_jpeg(std::string_view bytes, const std::string& name);

/// EXIF's orientation in a WebP file; 1 for any other.
[[nodiscard]] int webp_orientation(std::string_view bytes);

/// Says what a file that no decoder takes is instead.
[[noreturn]] void refuse_undecoded(std::string_view bytes, const std::string& name);
[[noreturn]] void refuse_cut_off(const std::string& name);

/// Refuses a size past the limits.
[[nodiscard]] cv::Size checked_size(int64_t width, int64_t height, const std::string& name);

/// An unsigned number of `length` bytes; 0 past the end.
[[nodiscard]] uint64_t number_at(std::string_view bytes, uint64_t at, size_t length,
                                 bool big_endian = true);

}  // namespace maskwright
