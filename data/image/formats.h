#pragma once

#include <opencv2/core.hpp>

#include <optional>
#include <string>
#include <string_view>

#include <maskwright/core/log.h>
#include <maskwright/data/image/image.h>

// What the readers of images and of masks share. Faults throw an InputError that starts with
// `name`.
namespace maskwright {

[[nodiscard]] bool is_jpeg(std::string_view bytes);
[[nodiscard]] bool is_png(std::string_view bytes);

/// The data of the first such chunk before the pixels; empty if there is none.
[[nodiscard]] std::string_view find_png_chunk(std::string_view bytes, std::string_view type);

/// What `probe_image` gives for a file, from its first bytes and its last, which do not overlap.
/// Empty unless they show a sound JPEG or PNG.
[[nodiscard]] std::optional<ImageInfo> probe_ends(std::string head, std::string_view tail);

/// CV_8UC1 or RGB, as stored. Unlike OpenCV, it refuses data that decodes only in part.
[[nodiscard]] cv::Mat decode_jpeg(std::string_view bytes, const std::string& name);

/// Grey or RGB at the file's own depth, without alpha. `upright` applies the EXIF orientation.
[[nodiscard]] cv::Mat decode_samples(std::string_view bytes, const std::string& name, bool upright);

}  // namespace maskwright
