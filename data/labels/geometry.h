#pragma once

#include <opencv2/core.hpp>

#include <vector>

#include <maskwright/data/masks/rle.h>

// Shapes in pixels, as polygons and masks. Angles are in degrees, clockwise on the screen.
namespace maskwright {

using Points = std::vector<cv::Point2d>;

[[nodiscard]] Points corners_of(const Box& box);
[[nodiscard]] Box box_around(const Points& points);
[[nodiscard]] cv::Point2d centre_of(const Box& box);
[[nodiscard]] Points turned(Points points, cv::Point2d pivot, double degrees);

/// A polygon within a twentieth of a pixel of the ellipse.
[[nodiscard]] Points ellipse_points(cv::Point2d centre, cv::Size2d radii, double degrees = 0);

/// The pixel at `share` of a side. A share that was rounded to six decimals from a position in
/// hundredths of a pixel gives that position back.
[[nodiscard]] double pixel_at(double share, int side);

/// Builds a mask from runs along the rows of a window, with no bitmap. What lies outside the image
/// is left out.
class RowRuns {
 public:
  RowRuns(cv::Rect window, cv::Size image) : window_(window), image_(image) {}

  /// Pixels `first` to `end` of the window, counted row by row, are object. Calls go forwards.
  void add(int64_t first, int64_t end);

  [[nodiscard]] Rle finish();

 private:
  void move_to(int row);
  void toggle_differences(int row);

  cv::Rect window_;
  cv::Size image_;
  int row_ = -1;
  std::vector<int> above_, edges_;  // Where the row above and this one enter and leave the object.
  std::vector<uint32_t> toggles_;
};

}  // namespace maskwright
