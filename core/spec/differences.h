#pragma once

#include <string>
#include <vector>

#include <maskwright/core/spec.h>

namespace maskwright {

/// A key whose value differs between two specs. The values are written as in YAML.
struct Difference {
  std::string key;  // Such as model.rpn.convs.
  std::string old_value;
  std::string new_value;
};

/// In the order of the reference page.
[[nodiscard]] std::vector<Difference> differences(const Spec& old_spec, const Spec& new_spec);

/// The keys that a spec does not leave open, against their defaults: those with another value, and
/// those that it names with any value but `auto`.
[[nodiscard]] std::vector<Difference> settings_of(const Spec& spec);

}  // namespace maskwright
