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

/// While it lives, malloc keeps the memory that a step frees. Otherwise each step on the CPU spends
/// a twentieth of its time getting those pages back from the system. glibc's thresholds cannot
/// be read, so afterwards they are fixed where they would have settled.
class KeptHeap {
 public:
  KeptHeap();
  ~KeptHeap();
  KeptHeap(const KeptHeap&) = delete;
  KeptHeap& operator=(const KeptHeap&) = delete;
};

}  // namespace maskwright
