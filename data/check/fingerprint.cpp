#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <bit>
#include <limits>
#include <string_view>

#include <maskwright/data/check/fingerprint.h>

namespace maskwright {
namespace {

constexpr int kMostSlopeChanges = 8;
// Of the contrast, so that two dim images with a few specks each are not taken for one.
constexpr double kMostDifference = 0.003;

}  // namespace

Fingerprint fingerprint(const cv::Mat& image) {
  constexpr int kSide = Fingerprint::kSide;
  Fingerprint print;
  const cv::Mat dense = image.isContinuous() ? image : image.clone();
  print.pixels =
      std::hash<std::string_view>()({dense.ptr<char>(), dense.total() * dense.elemSize()});

  cv::Mat small;
  cv::resize(image, small, {kSide, kSide}, 0, 0, cv::INTER_AREA);
  if (small.channels() == 3) cv::cvtColor(small, small, cv::COLOR_RGB2GRAY);
  std::copy_n(small.data, print.thumbnail.size(), print.thumbnail.begin());
  const double mean = cv::mean(small)[0];
  for (const uint8_t value : print.thumbnail) print.contrast += (value - mean) * (value - mean);
  for (int y = 0; y < kSide; y += 2) {
    for (int x = 0; x < kSide; x += 2) {
      // The margin keeps flat areas from flickering with the compression.
      const bool rises = small.at<uint8_t>(y + 1, x + 1) > small.at<uint8_t>(y, x) + 2;
      print.slopes = print.slopes << 1U | static_cast<uint64_t>(rises);
    }
  }
  return print;
}

bool look_alike(const Fingerprint& a, const Fingerprint& b) {
  if (std::popcount(a.slopes ^ b.slopes) > kMostSlopeChanges) return false;
  int difference = 0;
  for (size_t i = 0; i < a.thumbnail.size(); ++i) {
    const int change = a.thumbnail[i] - b.thumbnail[i];
    difference += change * change;
  }
  // Under one grey level a cell, rounding is all that the thumbnails hold.
  return a.contrast > static_cast<double>(a.thumbnail.size()) &&
         difference < kMostDifference * a.contrast;
}

double unlikeness(const Fingerprint& a, const Fingerprint& b) {
  const auto cells = static_cast<double>(a.thumbnail.size());
  const double contrast = std::min(a.contrast, b.contrast);
  if (contrast <= cells) return std::numeric_limits<double>::infinity();
  int shift = 0;
  int squares = 0;
  for (size_t i = 0; i < a.thumbnail.size(); ++i) {
    const int change = a.thumbnail[i] - b.thumbnail[i];
    shift += change;
    squares += change * change;
  }
  return std::max(0.0, squares - static_cast<double>(shift) * shift / cells) / contrast;
}

}  // namespace maskwright
