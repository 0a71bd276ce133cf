#pragma once

#include <opencv2/core/mat.hpp>

#include <array>
#include <cstdint>

namespace maskwright {

/// Enough of a decoded image to know it again under another name, size or compression.
struct Fingerprint {
  static constexpr int kSide = 16;

  size_t pixels = 0;    // A hash of them all.
  uint64_t slopes = 0;  // Whether brightness rises, at 64 places: a quick first comparison.
  std::array<uint8_t, static_cast<size_t>(kSide* kSide)> thumbnail{};
  double contrast = 0;  // The thumbnail's sum of squares about its mean.
};

/// image: 8-bit RGB or grey.
[[nodiscard]] Fingerprint fingerprint(const cv::Mat& image);

/// True for a resized or recompressed copy, and for a frame in which next to nothing has moved.
[[nodiscard]] bool look_alike(const Fingerprint& a, const Fingerprint& b);

/// The thumbnails' squared difference, a change of brightness aside, as a share of the lesser
/// contrast. It is about 2 for unrelated images, and infinite if one is blank.
[[nodiscard]] double unlikeness(const Fingerprint& a, const Fingerprint& b);

}  // namespace maskwright
