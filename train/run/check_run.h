#pragma once

#include <cstdint>
#include <filesystem>
#include <ostream>

#include <maskwright/train/run/defaults.h>

namespace maskwright {

/// `maskwright check`: reads the data as a new run on `machine` would, writes the findings to
/// `out`, and draws augmented samples into `samples`, or into samples.jpg if that is empty. Returns
/// the number of faults that would stop training.
[[nodiscard]] int64_t check_run(const Spec& given, const Machine& machine,
                                const std::filesystem::path& samples, std::ostream& out);

}  // namespace maskwright
