#pragma once

#include <maskwright/core/random.h>
#include <maskwright/data/loader.h>
#include <maskwright/data/loading/canvases.h>
#include <maskwright/data/loading/image_cache.h>
#include <maskwright/data/loading/instances.h>

namespace maskwright {

/// A batch in the making.
struct Draft {
  Batch batch;
  const Bucket* bucket = nullptr;
  std::vector<Instances> instances;  // For each entry.
  std::vector<int> donors;  // The further images that cost no decoding; empty is the bucket's.
};

/// Paints a task's samples into batches, and adds their targets as core/batch_layout.h says.
class BatchFiller {
 public:
  virtual ~BatchFiller() = default;

  /// Whether a Picture must have its `labels`.
  [[nodiscard]] virtual bool needs_label_maps() const = 0;

  /// `draft` has its `images` and `keys`, not yet painted.
  virtual void begin(Draft& /*draft*/) const {}
  /// It is called for all entries at once. `cache` gives further pictures.
  virtual void fill(Draft& draft, int entry, const Picture& picture, Random& random,
                    ImageCache& cache) const = 0;
  virtual void finish(Draft& /*draft*/) const {}
};

}  // namespace maskwright
