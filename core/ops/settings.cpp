#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <malloc.h>
#include <opencv2/core/utility.hpp>

#include <maskwright/core/cores.h>
#include <maskwright/core/ops/settings.h>

#ifdef MASKWRIGHT_CUDA
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAStream.h>
#endif

namespace maskwright {

KeptSettings::KeptSettings() {
  at::Context& context = at::globalContext();
  const auto precision = [&](at::Float32Op op) {
    return context.float32Precision(at::Float32Backend::CUDA, op);
  };
  restorers_.emplace_back([&context, tuning = context.benchmarkCuDNN(),
                           convolutions = precision(at::Float32Op::CONV),
                           recurrences = precision(at::Float32Op::RNN)] {
    context.setBenchmarkCuDNN(tuning);
    context.setAllowTF32CuDNN(convolutions == at::Float32Precision::TF32);
    context.setFloat32Precision(at::Float32Backend::CUDA, at::Float32Op::CONV, convolutions);
    context.setFloat32Precision(at::Float32Backend::CUDA, at::Float32Op::RNN, recurrences);
  });
  restorers_.emplace_back([ours = at::get_num_threads(), opencvs = cv::getNumThreads()] {
    if (at::get_num_threads() != ours) at::set_num_threads(ours);
    if (cv::getNumThreads() != opencvs) cv::setNumThreads(opencvs);
  });
#ifdef MASKWRIGHT_CUDA
  // Asking for a stream would start CUDA on its GPU. One that has not started has the default.
  std::vector<std::optional<c10::cuda::CUDAStream>> streams(c10::cuda::device_count());
  if (streams.empty()) return;
  for (c10::DeviceIndex gpu = 0; gpu < std::ssize(streams); ++gpu) {
    if (c10::cuda::hasPrimaryContext(gpu)) streams[gpu] = c10::cuda::getCurrentCUDAStream(gpu);
  }
  restorers_.emplace_back([streams, current = c10::cuda::current_device()] {
    for (c10::DeviceIndex gpu = 0; gpu < std::ssize(streams); ++gpu) {
      if (!c10::cuda::hasPrimaryContext(gpu)) continue;
      c10::cuda::setCurrentCUDAStream(streams[gpu].value_or(c10::cuda::getDefaultCUDAStream(gpu)));
    }
    (void)c10::cuda::MaybeSetDevice(current);
  });
#endif
}

KeptSettings::~KeptSettings() {
  for (const auto& restore : restorers_) restore();
}

// Left alone, glibc soon maps only larger blocks, and trims at twice this.
constexpr int kLargestOnHeap = 32 << 20;

KeptHeap::KeptHeap() {
  mallopt(M_MMAP_THRESHOLD, kLargestOnHeap);
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
}

KeptHeap::~KeptHeap() {
  mallopt(M_TRIM_THRESHOLD, 2 * kLargestOnHeap);
  malloc_trim(0);
}

void honour_cpu_quota() {
  const std::optional<int> quota = cpu_quota();
  if (!quota) return;
  if (std::getenv("OMP_NUM_THREADS") == nullptr && at::get_num_threads() > *quota) {
    at::set_num_threads(*quota);
  }
  if (cv::getNumThreads() > *quota) cv::setNumThreads(*quota);
}

}  // namespace maskwright
