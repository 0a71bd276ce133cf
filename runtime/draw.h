#pragma once

#include <opencv2/core.hpp>

#include <cstdint>
#include <span>
#include <vector>

#include <maskwright/core/category.h>
#include <maskwright/runtime/detections.h>

// Each takes an RGB or grey image at its own size and returns a new RGB picture.
namespace maskwright {

struct DrawOptions {
  double threshold = 0.5;  // Detections that score less are not drawn.
  int max_side = 0;        // Shrink the picture to this before drawing, so that text stays sharp.
  int min_side = 0;        // Or enlarge it to this, so that text does not hide it.
  double opacity = 0.4;    // Of masks.
  bool masks = true;
  bool boxes = true;
  bool captions = true;
  std::vector<int64_t> ids;  // Of each detection, as a tracker gives them: they choose its colour
                             // and stand in its caption.
};

/// RGB; the same for a class in every picture. With only one class, each object gets its own.
[[nodiscard]] cv::Vec3b class_color(int index);

[[nodiscard]] cv::Mat draw_detections(const cv::Mat& image, std::span<const Detection> detections,
                                      const Classes& classes, const DrawOptions& options = {});

/// labels: CV_8UC1 of the image's size. Class 0 and kIgnoreLabel stay clear; class k has
/// class_color(k).
[[nodiscard]] cv::Mat draw_labels(const cv::Mat& image, const cv::Mat& labels,
                                  const DrawOptions& options = {});

}  // namespace maskwright
