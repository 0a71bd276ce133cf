#pragma once

#include <filesystem>
#include <vector>

#include <maskwright/core/array.h>
#include <maskwright/core/spec.h>
#include <maskwright/data/dataset.h>

namespace maskwright::exporting {

/// Images to run a model on while it is exported. They are decoded one at a time.
class Samples {
 public:
  /// Up to `limit`, spread evenly over `folder` or, if that is empty, over the training set.
  static Samples for_calibration(const Spec& spec, const std::filesystem::path& folder, int limit);

  /// Up to `limit` readable ones from the spec's data, or else from `folder`. A checkpoint may be
  /// far from its data, so where there are none it gives one generated picture.
  static Samples at_hand(const Spec& spec, const std::filesystem::path& folder, int limit);

  [[nodiscard]] size_t size() const { return std::max<size_t>(images_.size(), 1); }
  [[nodiscard]] std::string name(size_t index) const;

  /// The model's pixels [1, H, W, C], placed as evaluation places it.
  [[nodiscard]] Array operator[](size_t index) const;

 private:
  explicit Samples(Spec spec) : spec_(std::move(spec)) {}

  Spec spec_;
  std::vector<ImageRecord> images_;  // Those found in a folder have no size.
};

}  // namespace maskwright::exporting
