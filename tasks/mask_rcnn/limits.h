#pragma once

#include <set>
#include <string>

#include <maskwright/data/dataset.h>
#include <maskwright/data/faults.h>

// The limits on proposals and detections against the objects that images hold. `data.image_size`
// must be set.
namespace maskwright {

/// Raises the limits that are too low for `set`, but for the keys in `fixed`. It lowers none.
void raise_object_limits(Spec& spec, const Dataset& set, const std::set<std::string>& fixed);

/// Warns of the images that hold more objects than the model can find or, if `scored`, than count.
void check_object_limits(const Spec& spec, const Dataset& set, bool scored, Faults& faults);

/// A line for `check`.
[[nodiscard]] std::string describe_object_limits(const Spec& spec, const Dataset& set);

}  // namespace maskwright
