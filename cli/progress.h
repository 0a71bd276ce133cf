#pragma once

#include <chrono>
#include <cstdint>
#include <functional>

#include <maskwright/core/log.h>

namespace maskwright::cli {

/// Logs how many images are done, every few seconds.
[[nodiscard]] inline std::function<void(int64_t, int64_t)> log_progress() {
  using Clock = std::chrono::steady_clock;
  return [last = Clock::now()](int64_t done, int64_t total) mutable {
    if (Clock::now() - last < std::chrono::seconds(5) || done == total) return;
    last = Clock::now();
    log_info("{} of {} images", done, total);
  };
}

}  // namespace maskwright::cli
