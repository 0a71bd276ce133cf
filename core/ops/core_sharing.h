#pragma once

#include <functional>
#include <thread>

namespace maskwright::ops {

/// OpenMP's threads spin while they wait for each other, which is fastest on cores of their own
/// but ruinous on cores that another program uses too. This has them sleep while that is so.
class CoreSharing {
 public:
  /// Runs `work`, and judges by the CPU time that it got. The number of threads never changes, so
  /// neither do the results.
  void run(const std::function<void()>& work);

 private:
  std::jthread idle_team_;
};

}  // namespace maskwright::ops
