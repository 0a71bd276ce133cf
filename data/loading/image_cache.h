#pragma once

#include <opencv2/core.hpp>

#include <cstdint>
#include <deque>
#include <list>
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
  /// With `open_images` it keeps those that were used last, and so many whatever their size.
  ImageCache(const Spec& spec, const Dataset& dataset, size_t budget, bool with_labels,
             int open_images);

  /// The picture of `image`. If that cannot be read, that of the next of `others` that can.
  /// The pixels are shared: do not write to them.
  [[nodiscard]] Picture get(int image, const std::vector<int>& others);

  [[nodiscard]] int64_t unreadable_images() const;

 private:
  struct Entry {
    Picture picture;
    uint64_t stamp = 0;
    std::mutex decoding;  // Threads that want one image wait for the first of them.
  };

  [[nodiscard]] Picture read(int image);
  [[nodiscard]] Picture decode(int image) const;
  void note_use(int image);

  Spec spec_;
  const Dataset& dataset_;
  size_t budget_;
  size_t open_images_;
  bool with_labels_;
  mutable std::mutex mutex_;
  std::deque<Entry> entries_;  // For the first images.
  std::list<int> used_;        // With `open_images`: those that are kept, the latest first.
  std::set<int> unreadable_;
};

}  // namespace maskwright
