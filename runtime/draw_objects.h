#pragma once

#include <string>
#include <vector>

#include <maskwright/runtime/draw.h>

namespace maskwright {

struct DrawnObject {
  Box box;
  Rle mask;  // Without counts if there is none.
  cv::Vec3b color;
  std::string caption;
};

/// objects: most important first.
[[nodiscard]] cv::Mat draw_objects(const cv::Mat& image, const std::vector<DrawnObject>& objects,
                                   const DrawOptions& options);

/// The start of a caption. Where no font was found, a name that is not ASCII gets its id beside it.
[[nodiscard]] std::string drawable_name(const Category& category);

/// With one class, colours are better spent on telling objects apart.
[[nodiscard]] cv::Vec3b object_color(const Classes& classes, int category, size_t object);

}  // namespace maskwright
