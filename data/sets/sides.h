#pragma once

#include <cstdint>
#include <vector>

namespace maskwright {

/// Images that must stay together when a data set is split.
struct ImageGroup {
  enum class Past { kNew, kHeldOut, kTrained };

  double draw = 0;  // From 0 to 1, and the same whatever other groups there are.
  int64_t images = 0;
  std::vector<int> classes;  // Each once.
  Past past = Past::kNew;    // What the model that training starts from did with them.
};

/// For each group, whether it is held out: as in the past, or else if its draw is under `share`.
/// That stays so when groups are added. Only where it would leave a class on one side, or hold out
/// under half or over twice the share, do the groups nearest to the line change sides.
[[nodiscard]] std::vector<uint8_t> choose_sides(const std::vector<ImageGroup>& groups,
                                                size_t classes, double share);

}  // namespace maskwright
