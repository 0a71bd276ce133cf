#pragma once

#include <maskwright/train/run/defaults.h>

namespace maskwright {

/// Where one rank of `spec` would train if it were started here. A GPU that the spec asks for
/// counts even if it is absent, so that data can be checked for another machine.
[[nodiscard]] Machine machine_for(const Spec& spec);

}  // namespace maskwright
