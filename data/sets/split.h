#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <maskwright/data/check/survey.h>

// A validation set out of the training data. Images are known by their names in the labels.
namespace maskwright {

/// The split of the run that made the pretrained model, which a new one keeps.
struct SplitHistory {
  std::vector<std::string> held_out;
  std::vector<uint32_t> trained;  // Hashes of the names.
};

/// Whether `data.split` or `data.held_out` stands in for `data.val`.
[[nodiscard]] bool is_split(const DataSpec& data);

struct SplitSets {
  Dataset train;
  std::optional<Dataset> val;  // Empty if no image could be spared.
  std::vector<uint8_t> held;   // For each image of the whole set.
  SplitHistory record;         // Its `held_out` is empty if that would be too long for a spec.
};

/// Holds out the images that `data.held_out` names, or else chooses them. Choosing needs a survey
/// of `whole`, and makes one if none is given.
[[nodiscard]] SplitSets split_set(const Spec& spec, Dataset whole, Faults& faults,
                                  const SplitHistory& history = {}, const Survey* survey = nullptr);

}  // namespace maskwright
