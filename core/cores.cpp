#include <sched.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <regex>
#include <thread>

#include <maskwright/core/cores.h>

namespace maskwright {

namespace fs = std::filesystem;

namespace {

/// No limit is "max" in version 2 of control groups, and -1 in version 1.
std::optional<int> quota_in(const fs::path& group) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::ceil(quota / period));
}

}  // namespace

std::optional<int> cpu_quota(const fs::path& root) {
  static const std::regex pattern(R"(\d+:(|(?:.*,)?cpu(?:,.*)?):(/.*))");
  std::optional<int> least;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    std::smatch parts;
    if (!std::regex_match(line, parts, pattern)) continue;
    // Every group above ours limits it too, and a container may see only its own, as the top.
    fs::path group = root / "sys/fs/cgroup" / (parts[1].length() > 0 ? "cpu" : "");
    for (const fs::path& part : fs::path(parts[2].str())) {
      group /= part.relative_path();
      if (const auto quota = quota_in(group)) least = std::min(*quota, least.value_or(*quota));
    }
  }
  return least;
}

int available_cores() {
  static const std::optional<int> quota = cpu_quota();
  cpu_set_t allowed;
  const int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
  return std::min(cores, quota.value_or(cores));
}

}  // namespace maskwright
