#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <cmath>
#include <numbers>

#include <maskwright/data/masks/runs.h>
#include <maskwright/runtime/measure.h>

namespace maskwright {
namespace {

/// Counts how often lines of four directions cross the outline.
double perimeter_of(const cv::Mat& bitmap) {
  cv::Mat padded;
  cv::copyMakeBorder(bitmap, padded, 1, 1, 1, 1, cv::BORDER_CONSTANT | cv::BORDER_ISOLATED, 0);
  const cv::Size size = padded.size() - cv::Size(1, 1);
  const auto crossings = [&](cv::Point from, cv::Point to) {
    return cv::countNonZero(padded(cv::Rect(from, size)) != padded(cv::Rect(to, size)));
  };
  const double straight = crossings({0, 0}, {1, 0}) + crossings({0, 0}, {0, 1});
  const double slanted = crossings({0, 0}, {1, 1}) + crossings({1, 0}, {0, 1});
  return std::numbers::pi / 8 * (straight + slanted / std::numbers::sqrt2);
}

MaskMeasures measure_mask(const cv::Mat& bitmap, const cv::Moments& moments, double pixel_size) {
  const double mean = (moments.mu20 + moments.mu02) / 2;
  const double half_gap = std::hypot((moments.mu20 - moments.mu02) / 2, moments.mu11);
  const auto axis = [&](double moment) {
    return 4 * std::sqrt(std::max(0.0, moment) / moments.m00) * pixel_size;
  };
  const double angle = std::atan2(-2 * moments.mu11, moments.mu20 - moments.mu02) * 90 / CV_PI;
  return {.perimeter = perimeter_of(bitmap) * pixel_size,
          .major_axis = axis(mean + half_gap),
          .minor_axis = axis(mean - half_gap),
          .angle = angle < -90 + 1e-9 ? 90 : angle + 0.0};  // Adding 0 turns -0 into 0.
}

}  // namespace

ObjectMeasures measure(const Detection& detection, cv::Size size, double pixel_size) {
  const auto [x, y, width, height] = detection.box;
  ObjectMeasures measures{
      .box = {x * pixel_size, y * pixel_size, width * pixel_size, height * pixel_size},
      .area = detection.mask.empty() ? width * height : 0,
      .centroid = {x + width / 2, y + height / 2}};
  Box extent = detection.box;
  if (const Rle mask = rle_of(detection, size); runs_area(mask.counts) > 0) {
    extent = runs_box(mask.counts, mask.height);
    const cv::Mat bitmap =
        rle_to_bitmap(mask, cv::Rect2d(extent.x, extent.y, extent.width, extent.height));
    const cv::Moments moments = cv::moments(bitmap, true);
    measures.area = moments.m00;
    measures.centroid = {extent.x + 0.5 + moments.m10 / moments.m00,
                         extent.y + 0.5 + moments.m01 / moments.m00};
    measures.mask = measure_mask(bitmap, moments, pixel_size);
  }
  measures.at_edge = extent.x < 1 || extent.y < 1 || extent.x + extent.width > size.width - 1 ||
                     extent.y + extent.height > size.height - 1;
  measures.area *= pixel_size * pixel_size;
  measures.centroid *= pixel_size;
  return measures;
}

}  // namespace maskwright
