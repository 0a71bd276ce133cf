#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include <maskwright/data/masks/rle.h>

namespace maskwright {

/// One predicted object, in the pixels of its own image.
struct Detection {
  Box box;
  double score = 0;
  double area = 0;       // Decides small, medium or large: the box's, unless only a mask was given.
  int32_t image = 0;     // An index into Dataset::images.
  int32_t category = 0;  // An index into Dataset::classes.
  std::string mask;      // COCO's compressed runs at the image's size; empty if there is no mask.
  std::map<std::string, std::vector<float>>
      extras;  // What the heads of `model.heads` give, by name.

  friend bool operator==(const Detection&, const Detection&) = default;
};

using Detections = std::vector<Detection>;

/// The detection's mask on its image of `size`; all background if it has none.
[[nodiscard]] Rle rle_of(const Detection& detection, cv::Size size);

}  // namespace maskwright
