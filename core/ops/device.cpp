#include <ATen/Context.h>

#ifdef MASKWRIGHT_CUDA
#include <ATen/cuda/CUDAContextLight.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>
#endif

#include <bit>
#include <mutex>
#include <regex>

#include <maskwright/core/log.h>
#include <maskwright/core/ops/device.h>
#include <maskwright/core/ops/gpu_features.h>
#include <maskwright/core/ops/settings.h>

namespace maskwright {
namespace {

#ifdef MASKWRIGHT_CUDA

int gpu_count() { return c10::cuda::device_count(); }

at::Device open_gpu(int index) {
  const at::Device device(
      at::kCUDA, index < 0 ? c10::cuda::current_device() : static_cast<at::DeviceIndex>(index));
  at::globalContext().lazyInitDevice(at::kCUDA);
  c10::cuda::set_device(device.index());
  if (c10::cuda::getCurrentCUDAStream() == c10::cuda::getDefaultCUDAStream()) {
    c10::cuda::getDefaultCUDAStream().synchronize();
    c10::cuda::setCurrentCUDAStream(c10::cuda::getStreamFromPool());
  }
  at::globalContext().setAllowTF32CuDNN(false);  // fp32 is asked for only where it must be exact.
  return device;
}

/// Page-locking takes milliseconds, so blocks are kept for reuse until the process ends.
class PinnedPool {
 public:
  std::shared_ptr<void> take(size_t bytes, at::DeviceIndex device) {
    const size_t capacity = std::bit_ceil(std::max<size_t>(bytes, 4096));
    void* block = nullptr;
    {
      const std::scoped_lock lock(mutex_);
      if (auto node = idle_.extract(capacity)) block = node.mapped();
    }
    if (block == nullptr) {
      const c10::cuda::CUDAGuard guard(device);
      C10_CUDA_CHECK(cudaHostAlloc(&block, capacity, cudaHostAllocPortable));
    }
    return {block, [this, capacity](void* returned) {
              const std::scoped_lock lock(mutex_);
              idle_.emplace(capacity, returned);
            }};
  }

 private:
  std::mutex mutex_;
  std::multimap<size_t, void*> idle_;
};

#else

int gpu_count() { return 0; }
at::Device open_gpu(int /*index*/) { return at::kCPU; }

#endif

}  // namespace

at::Device open_device(const std::string& name) {
  honour_cpu_quota();
  if (name == "cpu" || (name == "auto" && gpu_count() == 0)) return at::kCPU;
  std::smatch parts;
  if (!std::regex_match(name, parts, std::regex("auto|cuda(?::([0-9]{1,3}))?"))) {
    refuse("device: got '{}', want auto, cpu, cuda or cuda:N", name);
  }
  const int index = parts[1].matched ? std::stoi(parts[1]) : -1;
  if (std::max(index, 0) >= gpu_count()) {
    refuse(
        "device: got '{}', but {} GPUs are usable here; set device=cpu, or check the driver and "
        "that Maskwright was built with the CUDA toolkit",
        name, gpu_count());
  }
  return open_gpu(index);
}

std::string describe([[maybe_unused]] at::Device device) {
#ifdef MASKWRIGHT_CUDA
  if (device.is_cuda()) return at::cuda::getDeviceProperties(device.index())->name;
#endif
  return "CPU";
}

Execution execution_for(const Spec& spec, at::Device device) {
  Execution result;
  result.fused = spec.fast_path;
  if (device.is_cpu() || spec.precision == Precision::kFp32) return result;
  // Stock layers do not take 16-bit maps with their fp32 weights.
  if (!spec.train.exportable && spec.precision == Precision::kAuto) return result;
  result.dtype = spec.precision != Precision::kFp16 && gpu_has(device, GpuFeature::kBf16)
                     ? at::kBFloat16
                     : at::kHalf;
  if (spec.precision != Precision::kFp16 && result.dtype == at::kHalf) {
    static std::once_flag said;
    std::call_once(said, [&] {
      log_info("{} has no bf16, so fp16 is used, with loss scaling in training", describe(device));
    });
  }
  return result;
}

Allocator host_allocator([[maybe_unused]] at::Device device) {
#ifdef MASKWRIGHT_CUDA
  if (device.is_cuda()) {
    static auto* const pool = new PinnedPool;  // Outlives every block, and the CUDA runtime.
    return [device](size_t bytes) { return pool->take(bytes, device.index()); };
  }
#endif
  return {};
}

int64_t peak_memory([[maybe_unused]] at::Device device) {
#ifdef MASKWRIGHT_CUDA
  if (device.is_cuda()) {
    return c10::cuda::CUDACachingAllocator::getDeviceStats(device.index()).allocated_bytes[0].peak;
  }
#endif
  return 0;
}

}  // namespace maskwright
