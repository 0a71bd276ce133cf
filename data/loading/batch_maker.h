#pragma once

#include <cstdint>
#include <vector>

#include <maskwright/data/loader.h>
#include <maskwright/data/loading/image_cache.h>
#include <maskwright/data/loading/instances.h>
#include <maskwright/data/loading/sampler.h>

namespace maskwright {

/// A batch in the making.
struct Draft {
  Batch batch;
  const Bucket* bucket = nullptr;
  std::vector<Instances> instances;  // For each entry.
};

/// Makes this rank's slice of a batch in three steps, of which the second, where the time goes, may
/// run for all entries at once.
class BatchMaker {
 public:
  BatchMaker(const Spec& spec, const Dataset& dataset, const LoaderOptions& options);

  [[nodiscard]] Draft begin(int64_t index) const;
  void fill(Draft& draft, int entry);
  [[nodiscard]] Batch finish(Draft draft) const;

  [[nodiscard]] const Sampler& sampler() const { return sampler_; }
  [[nodiscard]] const ImageCache& cache() const { return cache_; }

 private:
  void paste_from_another_image(const Bucket& bucket, Random& random, Instances& instances,
                                const cv::Mat& canvas);
  void add_objects(Draft& draft) const;

  Spec spec_;
  const Dataset& dataset_;
  LoaderOptions options_;
  Sampler sampler_;
  ImageCache cache_;
  int64_t object_slots_;
  uint64_t word_capacity_;
};

}  // namespace maskwright
