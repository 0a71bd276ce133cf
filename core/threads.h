#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

#include <maskwright/core/cores.h>

namespace maskwright {

/// Starts tasks in the order given, on up to `threads` threads. These begin as tasks come, with the
/// caller's signal mask, and end with the pool: no call of the library leaves a thread behind, and
/// a task may use a pool of its own.
class ThreadPool {
 public:
  explicit ThreadPool(size_t threads) : most_(threads) {}
  /// Drops the tasks that have not started, and waits for the others.
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  /// The future holds what the task throws.
  std::future<void> submit(std::function<void()> task);

 private:
  void work();

  size_t most_;
  std::mutex mutex_;
  std::condition_variable waiting_;
  std::deque<std::packaged_task<void()>> tasks_;
  bool ending_ = false;
  std::vector<std::jthread> threads_;  // Last, so that they end before what they use.
};

/// Calls `work(i)` for each i below `count`, on all cores. If calls throw, the rest are skipped and
/// the exception of the lowest i is rethrown, so that the message is the same on every run.
void parallel_for(size_t count, const std::function<void(size_t)>& work);

}  // namespace maskwright
