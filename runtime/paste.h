#pragma once

#include <opencv2/core.hpp>

#include <span>

#include <maskwright/data/masks/rle.h>

namespace maskwright {

/// The pixels of an image whose centres have a probability above one half, once the sigmoid of
/// `logits` is stretched bilinearly over `box`, with zeros around it: detectron2's masks. No bitmap
/// is made, and the time does not depend on the box's height.
/// logits: [side, side]. box: in the image's pixels; it may overhang.
[[nodiscard]] Rle paste_mask(std::span<const float> logits, int side, const Box& box,
                             cv::Size image);

}  // namespace maskwright
