#pragma once

#include <opencv2/core.hpp>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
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

/// Lengths of alternating runs of background and object, down each column from the left, starting
/// with background.
using Runs = std::span<const uint32_t>;

/// A mask in COCO's run-length encoding. The counts add up to height * width.
struct Rle {
  int height = 0;
  int width = 0;
  std::vector<uint32_t> counts;

  friend bool operator==(const Rle&, const Rle&) = default;
};

/// COCO's compressed `counts` string.
[[nodiscard]] std::string compress_runs(Runs runs);

/// Appends the runs of a compressed string. False if the text is no such string.
[[nodiscard]] bool decompress_runs(std::string_view text, std::vector<uint32_t>& runs);

/// Whether the runs add up to exactly height * width.
[[nodiscard]] bool runs_fill(Runs runs, int height, int width);

[[nodiscard]] uint64_t runs_area(Runs runs);

/// The smallest box around the object's pixels; all zero if it has none.
[[nodiscard]] Box runs_box(Runs runs, int height);

/// The float nearest to a polygon's coordinate that gives the same pixels as the double.
[[nodiscard]] float polygon_coordinate(double value);

/// The very pixels that pycocotools gives a polygon. points: x0 y0 x1 y1 ...
[[nodiscard]] Rle polygon_to_rle(std::span<const float> points, int height, int width);

enum class MergeOp { kUnion, kIntersection, kDifference };

/// Combines two masks of one size.
[[nodiscard]] Rle merge(const Rle& a, const Rle& b, MergeOp op = MergeOp::kUnion);

/// bitmap: CV_8UC1, where all but 0 is object.
[[nodiscard]] Rle bitmap_to_rle(const cv::Mat& bitmap);

/// The mask of an image of `size` that holds `patch` at `corner` and nothing else. The patch lies
/// inside the image.
[[nodiscard]] Rle bitmap_to_rle(const cv::Mat& patch, cv::Point corner, cv::Size size);

/// CV_8UC1 of 0 and 1: the whole mask, or the part of it in a window that lies inside it.
[[nodiscard]] cv::Mat rle_to_bitmap(const Rle& rle);
[[nodiscard]] cv::Mat rle_to_bitmap(const Rle& rle, cv::Rect window);

}  // namespace maskwright
