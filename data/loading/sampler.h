#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include <maskwright/data/dataset.h>
#include <maskwright/data/loading/canvases.h>

namespace maskwright {

/// Says which images make each global batch, from the seed and the batch's index alone.
///
/// Each bucket is an endless stream of its own images, shuffled anew for each pass. The buckets
/// take turns in proportion to their lengths, so that an image's bucket has no say in how often it
/// is seen.
class Sampler {
 public:
  struct Draw {
    const Bucket* bucket = nullptr;
    std::vector<int> images;
  };

  /// Without `shuffle` there is one canvas, and images come once each, in their order.
  Sampler(const Spec& spec, const Dataset& dataset, int global_batch, bool shuffle);

  /// Any thread may call it.
  [[nodiscard]] Draw draw(int64_t batch) const;

  /// The first batch on the largest canvas.
  [[nodiscard]] int64_t first_largest_batch() const;

  [[nodiscard]] std::vector<cv::Size> canvases() const;
  [[nodiscard]] int64_t epoch_size() const;

  /// If not 0, tiles come from so many images at a time, as data/loading/visits.h says.
  [[nodiscard]] int open_images() const { return open_images_; }

 private:
  struct Stream {
    Bucket bucket;
    int64_t length = 0;  // Of one pass, with repeats.
  };

  /// The stream of a batch, and how many batches it gave before.
  [[nodiscard]] std::pair<size_t, int64_t> turn_of(int64_t batch) const;
  [[nodiscard]] std::vector<int> make_pass(size_t stream, int64_t pass) const;

  uint64_t seed_;
  int global_batch_;
  bool shuffle_;
  int open_images_;
  std::vector<double> repeats_;  // How often each image comes in a pass, on average.
  std::vector<Stream> streams_;
  mutable std::mutex mutex_;
  mutable std::map<size_t, std::pair<int64_t, std::vector<int>>> latest_pass_;
};

}  // namespace maskwright
