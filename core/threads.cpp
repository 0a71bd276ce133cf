
#include <algorithm>
#include <atomic>
#include <exception>

#include <maskwright/core/threads.h>

namespace maskwright {

ThreadPool::~ThreadPool() {
  const std::lock_guard lock(mutex_);
  ending_ = true;
  waiting_.notify_all();
}

std::future<void> ThreadPool::submit(std::function<void()> task) {
  std::unique_lock lock(mutex_);
  if (threads_.size() < most_) threads_.emplace_back([this] { work(); });
  std::future<void> done = tasks_.emplace_back(std::move(task)).get_future();
  lock.unlock();
  waiting_.notify_one();
  return done;
}

void ThreadPool::work() {
  while (true) {
    std::unique_lock lock(mutex_);
    waiting_.wait(lock, [&] { return ending_ || !tasks_.empty(); });
    if (ending_) return;
    std::packaged_task<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
  }
}

void parallel_for(size_t count, const std::function<void(size_t)>& work) {
  std::atomic<size_t> next = 0;
  std::mutex mutex;
  size_t failed_at = count;
  std::exception_ptr failure;
  const auto drain = [&] {
    for (size_t i = next++; i < count; i = next++) {
      try {
        work(i);
      } catch (...) {
        next = count;  // Every lower i has started already.
        const std::lock_guard lock(mutex);
        if (i < failed_at) {
          failed_at = i;
          failure = std::current_exception();
        }
      }
    }
  };
  {
    const size_t wanted = std::min<size_t>(count, available_cores());
    ThreadPool helpers(wanted);
    for (size_t i = 1; i < wanted; ++i) helpers.submit(drain);
    drain();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace maskwright
