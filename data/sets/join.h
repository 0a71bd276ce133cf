#pragma once

#include <vector>

#include <maskwright/data/dataset.h>
#include <maskwright/data/faults.h>

namespace maskwright {

/// One data set of several. Classes are joined by name: the first part's keep their order and ids,
/// and new ones follow. An image or a new class whose id is taken gets a free number.
[[nodiscard]] Dataset join_sets(std::vector<Dataset> parts, Faults& faults);

}  // namespace maskwright
