#pragma once

#include <opencv2/core.hpp>

#include <cstdint>
#include <memory>
#include <vector>

#include <maskwright/core/array.h>
#include <maskwright/core/spec.h>
#include <maskwright/data/dataset.h>

namespace maskwright {

struct LoaderOptions {
  int batch_size = 2;  // For this rank; the global batch is `ranks` times as large.
  int rank = 0;
  int ranks = 1;
  int64_t first_batch = 0;  // The index that `next` starts at.
  // false is for validation loss: no augmentation, no repeats, one canvas, images in their order.
  bool augment = true;
  Allocator allocator;                   // Called from the loader's threads.
  size_t cache_bytes = size_t{2} << 30;  // A set whose decoded images fit is decoded only once.
};

struct Batch {
  int64_t index = 0;
  Arrays arrays;            // As core/batch_layout.h says.
  std::vector<int> images;  // For each entry, its index in Dataset::images.
};

/// Makes batches ahead of time on its own threads, without end. A global batch depends only on the
/// seed, its index and its size, and each rank gets its slice.
///
/// `data.image_size` must be set; other empty options in the spec are off. `dataset` must outlive
/// the loader.
class Loader {
 public:
  Loader(const Spec& spec, const Dataset& dataset, LoaderOptions options);
  ~Loader();

  /// Waits for the next batch. The threads start at the first call.
  [[nodiscard]] Batch next();

  /// Makes `next` go on from another index.
  void seek(int64_t index);

  /// A real batch, padded to the largest canvas: a step on it needs the most memory.
  [[nodiscard]] Batch largest_batch() const;

  /// The sizes that `images` can have, largest first.
  [[nodiscard]] const std::vector<cv::Size>& canvases() const;

  /// Samples in one pass over the data, with repeats and tiles.
  [[nodiscard]] int64_t epoch_size() const;

  /// Images that could not be read and were replaced by others. Each is logged once.
  [[nodiscard]] int64_t unreadable_images() const;

 private:
  class Pipeline;
  std::unique_ptr<Pipeline> pipeline_;
};

}  // namespace maskwright
