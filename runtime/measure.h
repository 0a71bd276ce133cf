#pragma once

#include <opencv2/core.hpp>

#include <optional>

#include <maskwright/runtime/detections.h>

namespace maskwright {

/// What only a mask tells of an object.
struct MaskMeasures {
  double perimeter = 0;   // By Crofton's formula in four directions; holes count.
  double major_axis = 0;  // Whole lengths, of the ellipse that has the mask's second moments.
  double minor_axis = 0;
  double angle = 0;  // Of the major axis from the x axis, anticlockwise: above -90, up to 90.
};

/// Positions count from the image's top left corner, so the first pixel's centre is (0.5, 0.5).
struct ObjectMeasures {
  Box box;
  double area = 0;  // Of the mask; of the box for a detection without one.
  cv::Point2d centroid;
  bool at_edge = false;              // It touches the image's border, so some may be out of view.
  std::optional<MaskMeasures> mask;  // Empty without a mask, or if that has no pixels.
};

/// Measures a detection on its image of `size`. `pixel_size` is a pixel's side, in the unit that
/// the lengths and positions are to have.
[[nodiscard]] ObjectMeasures measure(const Detection& detection, cv::Size size,
                                     double pixel_size = 1);

}  // namespace maskwright
