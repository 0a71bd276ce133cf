#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <maskwright/data/check/fingerprint.h>

// Small sets are compared pair by pair. In large ones each image meets a fixed number of likely
// others, so time grows with the number of images, and a rare pair may be missed.
namespace maskwright {

/// For each of `prints`, the index of one of `others` that it looks like, or -1.
[[nodiscard]] std::vector<int32_t> find_look_alikes(std::span<const Fingerprint> prints,
                                                    std::span<const Fingerprint> others);

/// For each tolerance, each image's group, as the index of one of its members. A group is linked by
/// pairs that have equal pixels, or whose `unlikeness` is under the tolerance.
[[nodiscard]] std::vector<std::vector<int32_t>> group_near_copies(
    std::span<const Fingerprint> prints, std::span<const double> tolerances);

}  // namespace maskwright
