#ifdef MASKWRIGHT_CUDA
#include <ATen/cuda/CUDAEvent.h>
#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/util/ScopeExit.h>

#include <utility>
#endif

#include <deque>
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

enum Role { kAside, kCases, kFirstLane };
constexpr int kLaneCount = 4;

// Always the same one, since cuBLAS keeps a workspace for each stream it has seen. It is not from
// LibTorch's pool, which hands a stream out again, and one stream can be in only one capture.
CUDAStream companion_of(const CUDAStream& own, int role) {
  static std::mutex mutex;
  static std::map<std::tuple<at::DeviceIndex, cudaStream_t, int>, cudaStream_t> streams;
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

bool is_capturing() {
  return c10::cuda::currentStreamCaptureStatusMayInitCtx() != c10::cuda::CaptureStatus::None;
}

void run_one_of_on_gpu(const Tensor& choice, int count,
                       const std::function<void(int, bool)>& run_case) {
  const CUDAStream own = c10::cuda::getCurrentCUDAStream(choice.device().index());
  const CUDAStream inner = companion_of(own, kCases);
  const bool capturing = is_capturing();
  const c10::cuda::CUDAStreamGuard guard(inner);
  if (capturing) {
    return kernels::capture_switch(pointer<int32_t>(choice), count, own.stream(), inner.stream(),
                                   [&](int index) { run_case(index, false); });
  }
  const auto restore = c10::make_scope_exit([tuning = at::globalContext().benchmarkCuDNN()] {
    at::globalContext().setBenchmarkCuDNN(tuning);
  });
  follow(inner, own);
  // The last first, so that smaller cases fit in the memory that it gives back.
  for (int index = count - 1; index >= 0; --index) {
    run_case(index, index != count - 1);
    // Timing cuDNN's kernels for every case would hold up the first step by many seconds.
    at::globalContext().setBenchmarkCuDNN(false);
  }
  follow(own, inner);
}

}  // namespace
#endif

struct SideQueue::State {
#ifdef MASKWRIGHT_CUDA
  struct Job {
    at::cuda::CUDAEvent done;
    std::vector<Tensor> held;
  };
  CUDAStream own;
  std::deque<Job> jobs;
#endif
};

SideQueue::SideQueue([[maybe_unused]] at::Device device) {
#ifdef MASKWRIGHT_CUDA
  if (device.is_cuda())
    state_ = std::make_unique<State>(State{c10::cuda::getCurrentCUDAStream(device.index())});
#endif
}

SideQueue::~SideQueue() = default;

void SideQueue::add(const std::function<void()>& work, [[maybe_unused]] std::vector<Tensor> held) {
  if (!state_) return work();
#ifdef MASKWRIGHT_CUDA
  const CUDAStream side = companion_of(state_->own, kAside);
  follow(side, state_->own);
  const c10::cuda::CUDAStreamGuard guard(side);
  work();
  State::Job& job = state_->jobs.emplace_back();
  job.held = std::move(held);
  job.done.record(side);
#endif
}

void SideQueue::wait([[maybe_unused]] size_t left) {
#ifdef MASKWRIGHT_CUDA
  if (!state_ || state_->jobs.size() <= left) return;
  while (state_->jobs.size() > left + 1) state_->jobs.pop_front();
  state_->jobs.front().done.block(state_->own);
  state_->jobs.pop_front();
#endif
}

void side_by_side(at::Device device, const std::function<void()>& aside,
                  const std::function<void()>& main) {
  SideQueue queue(device);
  queue.add(aside, {});
  main();
  queue.wait();
}

namespace {
thread_local bool one_of_many = false;
}

bool is_one_of_many() { return one_of_many; }

void at_once([[maybe_unused]] at::Device device, int count, const std::function<void(int)>& work) {
#ifdef MASKWRIGHT_CUDA
  if (device.is_cuda() && !at::GradMode::is_enabled() && count > 1) {
    const CUDAStream own = c10::cuda::getCurrentCUDAStream(device.index());
    one_of_many = true;
    const auto restore = c10::make_scope_exit([] { one_of_many = false; });
    const bool capturing = is_capturing();
    const auto lane = [&](int index) {
      return companion_of(own, kFirstLane + (index - 1) % kLaneCount);
    };
    for (int index = 1; index < count; ++index) follow(lane(index), own);
    work(0);
    for (int index = 1; index < count; ++index) {
      if (!capturing) follow(lane(index), own);
      const c10::cuda::CUDAStreamGuard guard(lane(index));
      work(index);
      follow(own, lane(index));
    }
    return;
  }
#endif
  for (int index = 0; index < count; ++index) work(index);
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
