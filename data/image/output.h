#pragma once

#include <opencv2/core.hpp>

#include <filesystem>
#include <string>
#include <string_view>

#include <maskwright/core/io/seal.h>

// Images as outputs of a command. core/io/seal.h says what a kind is.
namespace maskwright {

/// In the format that the file's extension names; a PNG or a JPEG is sealed.
void write_image(const std::filesystem::path& file, const cv::Mat& image, std::string_view kind);

/// Takes images sealed as `kind`. Release 0.1 had no seals, and other programs encode as it did, so
/// one of its images counts only if it is `vouched` for by a file beside it.
[[nodiscard]] Recognizer image_of_kind(std::string kind, bool vouched);

/// Whether `file` holds just what release 0.1 would have written for `image`.
[[nodiscard]] bool holds_unsealed(const std::filesystem::path& file, const cv::Mat& image);

}  // namespace maskwright
