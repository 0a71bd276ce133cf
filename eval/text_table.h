#pragma once

#include <string>
#include <vector>

namespace maskwright {

using TextTable = std::vector<std::vector<std::string>>;

/// The first column flush left, the others flush right.
[[nodiscard]] std::string align(const TextTable& rows);

}  // namespace maskwright
