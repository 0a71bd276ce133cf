#pragma once

#include <cstdint>
#include <filesystem>
#include <ostream>

#include <maskwright/train/run/defaults.h>

namespace maskwright {

struct CheckFiles {
  std::filesystem::path samples;  // Empty is samples.jpg.
  std::filesystem::path page;     // Empty is check.html beside the samples.
};

/// `maskwright check`: reads the data as a new run on `machine` would, writes the findings to `out`
/// and as a page, and draws augmented samples. Returns the number of faults that would stop
/// training.
[[nodiscard]] int64_t check_run(const Spec& given, const Machine& machine, const CheckFiles& files,
                                std::ostream& out);

}  // namespace maskwright
