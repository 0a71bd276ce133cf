#include <atomic>
#include <csignal>
#include <latch>
#include <numeric>

#include <maskwright/core/threads.h>
#include <maskwright/tests/support/catch.h>

namespace maskwright {

TEST_CASE("threads: a pool starts tasks in order, and each future has its task's failure") {
  std::vector<int> order;
  ThreadPool pool(1);
  std::future<void> failed = pool.submit([] { throw std::runtime_error("first"); });
  std::future<void> last;
  for (int i = 0; i < 100; ++i) last = pool.submit([&order, i] { order.push_back(i); });
  last.get();
  std::vector<int> expected(100);
  std::iota(expected.begin(), expected.end(), 0);
  CHECK(order == expected);
  CHECK_THROWS_WITH(failed.get(), "first");
}

TEST_CASE("threads: a pool runs as many tasks at once as it has threads, and waits for them") {
  std::latch together(4);
  std::atomic<int> done = 0;
  {
    ThreadPool pool(3);
    for (int i = 0; i < 3; ++i) {
      pool.submit([&] {
        together.arrive_and_wait();
        ++done;
      });
    }
    together.arrive_and_wait();
  }
  CHECK(done == 3);
}

TEST_CASE("threads: a pool's threads have the signal mask of its caller") {
  for (const int how : {SIG_BLOCK, SIG_UNBLOCK}) {
    sigset_t changed{};
    sigset_t before{};
    sigset_t seen{};
    sigaddset(&changed, SIGUSR1);
    pthread_sigmask(how, &changed, &before);
    ThreadPool(1).submit([&] { pthread_sigmask(SIG_BLOCK, nullptr, &seen); }).get();
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    CHECK((sigismember(&seen, SIGUSR1) == 1) == (how == SIG_BLOCK));
  }
}

TEST_CASE("threads: parallel_for nests, and reports the lowest failure") {
  std::vector<int> calls(400);
  ThreadPool(1)
      .submit([&] {
        parallel_for(20,
                     [&](size_t i) { parallel_for(20, [&](size_t j) { ++calls[20 * i + j]; }); });
      })
      .get();
  CHECK(calls == std::vector<int>(400, 1));
  const auto fail = [](size_t i) {
    if (i >= 7) throw std::runtime_error(std::to_string(i));
  };
  CHECK_THROWS_WITH(parallel_for(1000, fail), "7");
}

}  // namespace maskwright
