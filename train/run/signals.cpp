#include <atomic>
#include <cstdint>
#include <ctime>

#include <maskwright/train/run/signals.h>

namespace maskwright {
namespace {

// Launchers such as timeout(1) signal both a process and its group, which must count as once.
constexpr int64_t kEchoMilliseconds = 1000;

std::atomic<int64_t> first_signal_time{0};

void on_signal(int number) {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  const int64_t now = time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
  int64_t first = 0;
  if (first_signal_time.compare_exchange_strong(first, now) || now - first < kEchoMilliseconds) {
    return;
  }
  std::signal(number, SIG_DFL);
  std::raise(number);
}

}  // namespace

StopSignals::StopSignals() {
  first_signal_time = 0;
  struct sigaction action {};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, &outer_interrupt_);
  sigaction(SIGTERM, &action, &outer_terminate_);
}

StopSignals::~StopSignals() {
  sigaction(SIGINT, &outer_interrupt_, nullptr);
  sigaction(SIGTERM, &outer_terminate_, nullptr);
}

bool StopSignals::received() { return first_signal_time != 0; }

}  // namespace maskwright
