#pragma once

#include <filesystem>
#include <optional>

namespace maskwright {

/// The cores that this process may run on, or fewer where a container has a quota.
[[nodiscard]] int available_cores();

/// The cores' worth of time, rounded up, that this process's control groups allow. `root` stands
/// for / in finding /proc and /sys.
[[nodiscard]] std::optional<int> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace maskwright
