#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace maskwright {

/// The value that `share` of the others lie below. Reorders `values`, which must not be empty.
inline double quantile(std::vector<double>& values, double share) {
  const auto nth = values.begin() + std::lround(share * static_cast<double>(values.size() - 1));
  std::nth_element(values.begin(), nth, values.end());
  return *nth;
}

}  // namespace maskwright
