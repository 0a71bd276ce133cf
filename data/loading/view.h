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

/// A turn of a whole canvas.
struct Turn {
  int quarters = 0;
  double degrees = 0;

  /// The canvas to paint on, so that it fills `cell` once it is turned.
  [[nodiscard]] cv::Size upright(cv::Size cell) const {
    return quarters % 2 == 0 ? cell : cv::Size(cell.height, cell.width);
  }

  /// From that canvas to `cell`. The free angle leaves `pivot` where it is.
  [[nodiscard]] cv::Matx23d onto(cv::Rect cell, cv::Point2d pivot) const;
};

[[nodiscard]] Turn draw_turn(const AugmentSpec& augment, Random& random);

/// Changes brightness, contrast, saturation and hue in place, then blurs and adds noise.
void jitter_colors(const AugmentSpec& augment, Random& random, cv::Mat pixels);

}  // namespace maskwright
