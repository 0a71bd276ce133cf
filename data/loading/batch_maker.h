#pragma once

#include <cstdint>
#include <vector>

#include <maskwright/data/loader.h>
#include <maskwright/data/loading/batch_filler.h>
#include <maskwright/data/loading/image_cache.h>
#include <maskwright/data/loading/sampler.h>

namespace maskwright {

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
  Spec spec_;
  LoaderOptions options_;
  Sampler sampler_;
  std::unique_ptr<BatchFiller> filler_;
  ImageCache cache_;
};

}  // namespace maskwright
