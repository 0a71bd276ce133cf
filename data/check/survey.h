#pragma once

#include <vector>

#include <maskwright/data/check/fingerprint.h>
#include <maskwright/data/task_data.h>

namespace maskwright {

/// What decoding a data set shows, with an entry for each image.
struct Survey {
  std::vector<Fingerprint> prints;
  std::vector<Presence> presences;

  /// The entries for which `keep` is not 0.
  [[nodiscard]] Survey only(const std::vector<uint8_t>& keep) const;
};

/// Decodes every image and mask on all cores. When gathering faults, drops the images that fail.
[[nodiscard]] Survey survey_images(const Spec& spec, Dataset& dataset, Faults& faults);

}  // namespace maskwright
