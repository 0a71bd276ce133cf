#pragma once

#include <opencv2/core.hpp>

#include <cstdint>
#include <mutex>
#include <set>
#include <vector>

#include <maskwright/data/dataset.h>

namespace maskwright {

struct Picture {
  int image = 0;  // An index into Dataset::images.
  cv::Mat pixels;
  cv::Mat labels;  // UNet only.
};

/// Decodes a data set's images and keeps as many as fit. Any thread may call it. A file that has
/// changed is read again, so that the cache never changes what a run sees.
class ImageCache {
 public:
  ImageCache(const Spec& spec, const Dataset& dataset, size_t budget, bool with_labels);

  /// The picture of `image`. If that cannot be read, that of the next of `others` that can.
  /// The pixels are shared: do not write to them.
  [[nodiscard]] Picture get(int image, const std::vector<int>& others);

  [[nodiscard]] int64_t unreadable_images() const;

 private:
  struct Entry {
    Picture picture;
    uint64_t stamp = 0;
  };

  [[nodiscard]] Picture read(int image);

  const Dataset& dataset_;
  int channels_;
  bool with_labels_;
  mutable std::mutex mutex_;
  std::vector<Entry> entries_;  // For the first images.
  std::set<int> unreadable_;
};

}  // namespace maskwright
