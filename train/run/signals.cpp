#include <atomic>
#include <cstdint>
#include <ctime>

#include <maskwright/train/run/signals.h>

namespace maskwright {
namespace {

// Launchers such as timeout(1) signal both a process and its group, which must count as once.
constexpr int64_t kEchoMilliseconds = 1000;

std::atomic<int64_t> first_signal_time{0};

std::atomic<bool> asked{false};

void ask_to_stop(int /*number*/) { asked = true; }

struct sigaction handle(int number, void (*handler)(int)) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  struct sigaction outer {};
  sigaction(number, &action, &outer);
  return outer;
}

bool has_default_action(int number) {
  struct sigaction action {};
  sigaction(number, nullptr, &action);
  return action.sa_handler == SIG_DFL;
}

void ask_or_end(int number) {
  asked = true;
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
  asked = false;
  for (const int number : {SIGINT, SIGTERM}) outer_[number] = handle(number, ask_or_end);
  for (const int number : {SIGHUP, SIGPIPE, SIGXCPU, SIGUSR1, SIGUSR2}) {
    if (has_default_action(number)) outer_[number] = handle(number, ask_to_stop);
  }
}

StopSignals::~StopSignals() {
  for (const auto& [number, outer] : outer_) sigaction(number, &outer, nullptr);
}

bool StopSignals::received() { return asked; }

void report_failed_writes() {
  if (has_default_action(SIGPIPE)) handle(SIGPIPE, ask_to_stop);
  std::signal(SIGXFSZ, SIG_IGN);
}

}  // namespace maskwright
