#pragma once

#include <cstdlib>
#include <string>

namespace maskwright {

/// Switches between two implementations that are being timed against each other.
inline bool knob(const std::string& name) { return std::getenv(("MW_" + name).c_str()) != nullptr; }

}  // namespace maskwright
