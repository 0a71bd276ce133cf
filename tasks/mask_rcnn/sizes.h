#pragma once

#include <string>

#include <maskwright/data/dataset.h>

namespace maskwright {

/// A histogram of the objects' sizes in the model's input, against its anchors.
[[nodiscard]] std::string describe_objects(const Spec& spec, const Dataset& dataset);

}  // namespace maskwright
