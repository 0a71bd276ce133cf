#pragma once

#include <string_view>

namespace maskwright {

/// What may be done with a key of the spec. A row of the table in fields.cpp joins any of these
/// with `|`. A key with none is fixed once training starts, and is not inherited.
enum KeyTrait : unsigned {
  kRunTime = 1U << 0,        // A trained model, exported or not, can run with another value.
  kBakedByExport = 1U << 1,  // A checkpoint can run with another value; an export has it fixed.
  kOnlyTrains = 1U << 2,     // Means nothing to a trained model.
  kInherited = 1U << 3,      // Architecture: fine-tuning takes it from the pretrained checkpoint.
  kConvention = 1U << 4,     // With another value the weights load, but compute something else.
  kResumable = 1U << 5,      // May change when a run is resumed.
  kQuiet = 1U << 6,          // `to_yaml` leaves it out while it holds its default.
};

/// `key` is a whole key, such as model.rpn.convs. An unknown one has no traits.
[[nodiscard]] bool has_trait(std::string_view key, KeyTrait trait);

}  // namespace maskwright
