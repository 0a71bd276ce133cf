#pragma once

#include <opencv2/core.hpp>

#include <map>
#include <string>

#include <maskwright/data/masks/rle.h>

namespace maskwright {

/// An image whose pixels are numbers of objects or classes.
struct IdImage {
  cv::Mat ids;           // CV_32SC1: grey values or a palette's indices, or else 0xRRGGBB.
  bool colours = false;  // Which of the two.
  bool deep = false;     // More than 8 bits a sample.
};

/// Refuses a JPEG, and samples that are not whole numbers. `page` is that of a stack, from 1.
[[nodiscard]] IdImage read_id_image(const std::string& file, int page = 0);

/// The mask of each id above 0, in one pass. `file` is for messages.
[[nodiscard]] std::map<int32_t, Rle> masks_by_id(const cv::Mat& ids, const std::string& file);

}  // namespace maskwright
