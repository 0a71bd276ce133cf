#include <ATen/Parallel.h>

#include <chrono>
#include <condition_variable>
#include <ctime>

#include <maskwright/core/ops/core_sharing.h>
#include <maskwright/core/ops/kernels/kernel.h>

namespace maskwright::ops {
namespace {

constexpr double kOwnCores = 0.7;  // The share of its threads' time that work gets on free cores.

// libgomp reads GOMP_SPINCOUNT before main begins, but all but stops spinning whenever it has more
// threads than there are cores. A second team, asleep, makes it so.
void keep_idle_team(const std::stop_token& stop, int threads) {
  kernels::parallel_for(threads, [](int64_t) {});
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait(lock, stop, [] { return false; });
}

}  // namespace

void CoreSharing::run(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  const std::clock_t cpu_start = std::clock();
  work();
  const double cpu = static_cast<double>(std::clock() - cpu_start) / CLOCKS_PER_SEC;
  const std::chrono::duration<double> wall = std::chrono::steady_clock::now() - start;
  const int threads = at::get_num_threads();
  if (threads == 1 || cpu >= kOwnCores * threads * wall.count()) {
    idle_team_ = {};
  } else if (!idle_team_.joinable()) {
    idle_team_ = std::jthread(keep_idle_team, threads);
  }
}

}  // namespace maskwright::ops
