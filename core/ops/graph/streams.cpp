#ifdef MASKWRIGHT_CUDA
#include <ATen/cuda/CUDAEvent.h>
#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/util/ScopeExit.h>

#include <utility>
#endif

#include <map>
#include <mutex>

#include <maskwright/core/ops/gpu_features.h>
#include <maskwright/core/ops/graph/streams.h>
#include <maskwright/core/ops/kernels/conditional.h>
#include <maskwright/core/ops/launch.h>

namespace maskwright::ops {

#ifdef MASKWRIGHT_CUDA
namespace {

using c10::cuda::CUDAStream;

enum class Role { kAside, kCases };

// Always the same one, since cuBLAS keeps a workspace for each stream it has seen. It is not from
// LibTorch's pool, which hands a stream out again, and one stream can be in only one capture.
CUDAStream companion_of(const CUDAStream& own, Role role) {
  static std::mutex mutex;
  static std::map<std::tuple<at::DeviceIndex, cudaStream_t, Role>, cudaStream_t> streams;
  const std::scoped_lock lock(mutex);
  cudaStream_t& stream = streams[{own.device_index(), own.stream(), role}];
  if (stream == nullptr) {
    const c10::cuda::CUDAGuard guard(own.device_index());
    C10_CUDA_CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  }
  return c10::cuda::getStreamFromExternal(stream, own.device_index());
}

/// What is queued on `waiting` from now on starts after all that `awaited` holds.
void follow(const CUDAStream& waiting, const CUDAStream& awaited) {
  at::cuda::CUDAEvent event;
  event.record(awaited);
  event.block(waiting);
}

void run_one_of_on_gpu(const Tensor& choice, int count,
                       const std::function<void(int, bool)>& run_case) {
  const CUDAStream own = c10::cuda::getCurrentCUDAStream(choice.device().index());
  const CUDAStream inner = companion_of(own, Role::kCases);
  const bool capturing =
      c10::cuda::currentStreamCaptureStatusMayInitCtx() != c10::cuda::CaptureStatus::None;
  const c10::cuda::CUDAStreamGuard guard(inner);
  const auto restore = c10::make_scope_exit([tuning = at::globalContext().benchmarkCuDNN()] {
    at::globalContext().setBenchmarkCuDNN(tuning);
  });
  if (!capturing) follow(inner, own);
  // The last first, so that smaller cases fit in the memory that it gives back.
  for (int index = count - 1; index >= 0; --index) {
    if (capturing) {
      kernels::capture_if(pointer<int32_t>(choice), index, own.stream(), inner.stream(),
                          [&] { run_case(index, false); });
    } else {
      run_case(index, index != count - 1);
      // Timing cuDNN's kernels for every case would hold up the first step by many seconds.
      at::globalContext().setBenchmarkCuDNN(false);
    }
  }
  if (!capturing) follow(own, inner);
}

}  // namespace
#endif

void side_by_side([[maybe_unused]] at::Device device, const std::function<void()>& aside,
                  const std::function<void()>& main) {
#ifdef MASKWRIGHT_CUDA
  if (device.is_cuda()) {
    const CUDAStream own = c10::cuda::getCurrentCUDAStream(device.index());
    const CUDAStream side = companion_of(own, Role::kAside);
    follow(side, own);
    {
      const c10::cuda::CUDAStreamGuard guard(side);
      aside();
    }
    main();
    follow(own, side);
    return;
  }
#endif
  aside();
  main();
}

namespace {
thread_local bool choices_allowed = false;
}

ChoiceScope::ChoiceScope(bool allowed) : outer_(std::exchange(choices_allowed, allowed)) {}

ChoiceScope::~ChoiceScope() { choices_allowed = outer_; }

bool can_choose(at::Device device) {
  return device.is_cpu() || (choices_allowed && gpu_has(device, GpuFeature::kConditionals));
}

void run_one_of(const Tensor& choice, int count,
                const std::function<void(int index, bool rehearsal)>& run_case) {
  TORCH_CHECK(choice.scalar_type() == at::kInt && choice.numel() == 1,
              "run_one_of: got a choice of ", choice.scalar_type(), choice.sizes(),
              ", want one int32");
#ifdef MASKWRIGHT_CUDA
  if (choice.is_cuda()) return run_one_of_on_gpu(choice, count, run_case);
#endif
  const int index = choice.item<int>();
  TORCH_CHECK(index >= 0 && index < count, "run_one_of: got case ", index, " of ", count);
  run_case(index, false);
}

}  // namespace maskwright::ops
