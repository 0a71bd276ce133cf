#pragma once

#include <opencv2/core.hpp>

#include <vector>

namespace maskwright {

/// Images that are batched together, and the size that they are padded to.
struct Bucket {
  cv::Size canvas;
  std::vector<int> images;
};

/// Chooses up to four canvases that waste little on padding, largest first. `needs` holds a canvas
/// for each image; every bucket gets `min_images` or more, unless there is only one.
[[nodiscard]] std::vector<Bucket> choose_buckets(const std::vector<cv::Size>& needs,
                                                 int min_images);

}  // namespace maskwright
