#pragma once

#include <functional>
#include <vector>

namespace maskwright {

/// When it ends, it gives back what we change in a program that links us: cuDNN's flags, the
/// threads of LibTorch and OpenCV, and this thread's GPU and streams.
class KeptSettings {
 public:
  KeptSettings();
  ~KeptSettings();
  KeptSettings(const KeptSettings&) = delete;
  KeptSettings& operator=(const KeptSettings&) = delete;

 private:
  std::vector<std::function<void()>> restorers_;
};

/// LibTorch and OpenCV count the machine's cores, however few a container may use.
void honour_cpu_quota();

}  // namespace maskwright
