#pragma once

#include <opencv2/core.hpp>

#include <cstdint>
#include <vector>

namespace maskwright {

/// A box as COCO writes it, in pixels of its image.
struct Box {
  double x = 0;
  double y = 0;
  double width = 0;
  double height = 0;

  friend bool operator==(const Box&, const Box&) = default;
};

/// A mask in COCO's run-length encoding: lengths of alternating runs of background and object, down
/// each column from the left, starting with background. They add up to height * width.
struct Rle {
  int height = 0;
  int width = 0;
  std::vector<uint32_t> counts;

  friend bool operator==(const Rle&, const Rle&) = default;
};

/// bitmap: CV_8UC1, where all but 0 is object.
[[nodiscard]] Rle bitmap_to_rle(const cv::Mat& bitmap);

/// CV_8UC1 of 0 and 1: the whole mask, or the part of it in a window that lies inside it.
[[nodiscard]] cv::Mat rle_to_bitmap(const Rle& rle);
[[nodiscard]] cv::Mat rle_to_bitmap(const Rle& rle, cv::Rect window);

}  // namespace maskwright
