#pragma once

#include <opencv2/core.hpp>

#include <maskwright/core/random.h>
#include <maskwright/data/image/image.h>

namespace maskwright {

/// How one image appears on a canvas: resized, cropped, then mirrored within what shows.
struct View {
  Placement placement;
  cv::Rect visible;  // The part of the canvas that the image covers.
  bool flip_x = false;
  bool flip_y = false;

  /// Pixel i spans [i, i + 1) on both sides.
  [[nodiscard]] cv::Point2d to_canvas(cv::Point2d p) const { return mirror(placement.to_input(p)); }
  [[nodiscard]] cv::Point2d to_image(cv::Point2d p) const { return placement.to_image(mirror(p)); }

  [[nodiscard]] cv::Point2d mirror(cv::Point2d p) const {
    return {flip_x ? 2 * visible.x + visible.width - p.x : p.x,
            flip_y ? 2 * visible.y + visible.height - p.y : p.y};
  }
};

/// Draws the scale, the crop or tile, and the flips. `may_crop` lets `augment.crop` act.
[[nodiscard]] View draw_view(const Spec& spec, cv::Size image, cv::Size canvas, Random& random,
                             bool may_crop = false);

/// Writes the whole canvas; it is black where the image is not.
void paint_view(const cv::Mat& image, const View& view, Interpolation interpolation,
                cv::Mat canvas);

/// Changes brightness, contrast and saturation in place.
void jitter_colors(const AugmentSpec& augment, Random& random, cv::Mat pixels);

}  // namespace maskwright
