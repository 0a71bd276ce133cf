#pragma once

#include <opencv2/core.hpp>

#include <string>
#include <string_view>

// The formats that take little code. OpenCV's own codecs bring over a hundred libraries with them,
// so they are loaded only for other formats, where the system has them.
//
// A decoder gives grey, RGB or, if `alpha` is asked for and the file has it, RGBA. It gives an
// empty image for bytes that it cannot read, and refuses a size past the limits.
namespace maskwright {

[[nodiscard]] cv::Mat decode_png(std::string_view bytes, bool alpha);
[[nodiscard]] cv::Mat decode_webp(std::string_view bytes, const std::string& name, bool alpha);
[[nodiscard]] cv::Mat decode_bmp(std::string_view bytes, const std::string& name, bool alpha);
[[nodiscard]] cv::Mat decode_pnm(std::string_view bytes, const std::string& name);
[[nodiscard]] cv::Mat decode_with_opencv(std::string_view bytes, const std::string& name,
                                         bool alpha);

// These give the very bytes that OpenCV does, by which files of version 1 are known for ours.

/// image: grey, RGB or RGBA, of 8 or 16 bits.
[[nodiscard]] std::string encode_png(const cv::Mat& image);
/// image: grey or RGB, of 8 bits.
[[nodiscard]] std::string encode_jpeg(const cv::Mat& image, int quality);
/// Empty if it cannot.
[[nodiscard]] std::string encode_with_opencv(const cv::Mat& image, const std::string& extension);

}  // namespace maskwright
