#pragma once

#include <string_view>

#include <maskwright/data/dataset.h>
#include <maskwright/data/faults.h>

namespace maskwright {

/// What of a set's objects a task learns from.
struct Targets {
  bool crowds = false;
  bool masks = true;
  std::string_view cure;  // Follows the message that no object has a mask.
};

void check_something_to_learn(const Dataset& dataset, const Targets& targets, Faults& faults);

}  // namespace maskwright
