#pragma once

#include <opencv2/core.hpp>

#include <cstdint>
#include <vector>

#include <maskwright/core/batch_layout.h>
#include <maskwright/data/dataset.h>
#include <maskwright/data/loading/view.h>

namespace maskwright {

/// An object as it appears on a canvas.
struct Instance {
  cv::Rect2d box;
  int32_t label = 0;  // As in a batch.
  MaskHeader header;  // But for `offset` and `words`.
  std::vector<uint32_t> words;
  decltype(Object::attributes) attributes{};
};

using Instances = std::vector<Instance>;

/// The image's objects that show in the view. A cropped one gets the box around what is left of it.
[[nodiscard]] Instances view_objects(const Dataset& dataset, const ImageRecord& image,
                                     const View& view, cv::Size canvas, bool skip_crowd);

/// The instance's pixels on a canvas.
[[nodiscard]] Rle instance_to_rle(const Instance& instance, cv::Size canvas);

/// Takes instances from a canvas of the size `from` to the part `cell` of another, by a turn and a
/// shift. What leaves the cell is cut off. Without a mask, a box becomes the one around its
/// corners.
[[nodiscard]] Instances move_instances(Instances instances, cv::Size from, const cv::Matx23d& move,
                                       cv::Rect cell, cv::Size canvas);

/// `move` as cv::warpAffine takes it, which counts from the pixels' centres.
[[nodiscard]] cv::Matx23d between_centres(cv::Matx23d move);

/// Copies the pixels of `pasted` from `source` to `canvas` and adds them to `instances`. Those that
/// they cover lose that part of their mask and box, or go if next to nothing remains.
void paste_instances(Instances pasted, const cv::Mat& source, Instances& instances, cv::Mat canvas);

}  // namespace maskwright
