#pragma once

#include <opencv2/core.hpp>

#include <cstdint>
#include <span>

#include <maskwright/runtime/detections.h>

// Between a list of objects and a map of pixels.
namespace maskwright {

/// UNet's labels as objects with a score of 1: the regions of each class but 0, in which pixels
/// touch by a side or a corner. labels: CV_8UC1.
[[nodiscard]] Detections regions_of(const cv::Mat& labels);

/// CV_16UC1 with each detection's id on its mask, or on its box if it has none, and 0 elsewhere.
/// Where they overlap the earlier one shows. Ids count from 1, and start again after 65535.
[[nodiscard]] cv::Mat id_mask_of(std::span<const Detection> detections,
                                 std::span<const int64_t> ids, cv::Size size);

}  // namespace maskwright
