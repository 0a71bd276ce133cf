#pragma once

#include <opencv2/core.hpp>

#include <vector>

#include <maskwright/core/array.h>
#include <maskwright/data/image/image.h>
#include <maskwright/runtime/detections.h>

// An image reaches a model as one view, fitted to its input, or as several: overlapping tiles.
namespace maskwright {

struct InputView {
  Placement placement;
  cv::Rect window;  // What it shows, in pixels of the resized image.
  cv::Rect core;    // The part of `window` that lies nearer its centre than another view's.
};

[[nodiscard]] std::vector<InputView> views_of(cv::Size image, const Spec& spec);

/// Entry `n` of Mask R-CNN's outputs, in the image's own pixels and clipped to what the view shows.
[[nodiscard]] Detections detections_of(const Arrays& outputs, int64_t n, const InputView& view);

/// Entry `n` of UNet's outputs: the labels of the view's core.
[[nodiscard]] cv::Mat labels_of(const Arrays& outputs, int64_t n, const InputView& view);

/// One list from each view's, best first. What several tiles show of one object becomes one.
[[nodiscard]] Detections merge_views(const std::vector<InputView>& views,
                                     std::vector<Detections> found);

/// The labels at the image's own size.
[[nodiscard]] cv::Mat merge_views(const std::vector<InputView>& views,
                                  const std::vector<cv::Mat>& labels);

/// The view's window in the image's own pixels.
[[nodiscard]] cv::Rect2d shown_by(const InputView& view);

/// Sets the box and its area, in hundredths of a pixel so that results files stay short.
void set_box(Detection& detection, const cv::Rect2d& box);

}  // namespace maskwright
