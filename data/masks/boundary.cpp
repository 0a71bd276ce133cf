#include <opencv2/imgproc.hpp>

#include <cmath>

#include <maskwright/data/masks/boundary.h>
#include <maskwright/data/masks/runs.h>

namespace maskwright {

Rle boundary_of(const Rle& mask) {
  constexpr double kShare = 0.02;
  const Box box = runs_box(mask.counts, mask.height);
  const cv::Rect window = cv::Rect2d(box.x, box.y, box.width, box.height);
  // Halves go to the even number, as in the authors' Python.
  const int depth =
      std::max(1, static_cast<int>(std::nearbyint(kShare * std::hypot(mask.height, mask.width))));
  if (std::min(window.width, window.height) <= 2 * depth) return mask;
  const cv::Mat pixels = rle_to_bitmap(mask, window);
  cv::Mat inner;
  cv::erode(pixels, inner, cv::Mat::ones(2 * depth + 1, 2 * depth + 1, CV_8UC1), {-1, -1}, 1,
            cv::BORDER_CONSTANT, 0);
  return bitmap_to_rle(pixels - inner, window.tl(), {mask.width, mask.height});
}

}  // namespace maskwright
