#pragma once

#include <string_view>

namespace maskwright {

/// The order of the alphabet, but that digits count as numbers: frame2 comes before frame10.
[[nodiscard]] bool natural_less(std::string_view a, std::string_view b);

}  // namespace maskwright
