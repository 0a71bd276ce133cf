#pragma once

#include <opencv2/core.hpp>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <maskwright/data/masks/rle.h>

namespace maskwright {

/// An Rle's counts.
using Runs = std::span<const uint32_t>;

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

/// The mask of an image of `size` that holds `patch` at `corner` and nothing else. The patch lies
/// inside the image.
[[nodiscard]] Rle bitmap_to_rle(const cv::Mat& patch, cv::Point corner, cv::Size size);

}  // namespace maskwright
