#include <maskwright/core/ops/graph/step_runner.h>
#include <maskwright/core/ops/graph/streams.h>
#include <maskwright/tests/support/tensors.h>

#ifdef MASKWRIGHT_CUDA
#include <c10/cuda/CUDAStream.h>
#endif

using namespace maskwright;
using namespace maskwright::testing;

namespace {

/// Counts the chosen case, between two calls of `beside`. Returns how often the host did the work.
int check_choices(at::Device device, const std::function<void(const Tensor&)>& beside) {
  int calls = 0;
  StepRunner runner(device, device.is_cuda(), [&](const Tensors& inputs) {
    ++calls;
    const Tensor& choice = inputs.at("choice");
    const Tensor counts = at::zeros({3}, device);
    beside(counts);
    if (ops::can_choose(device)) {
      ops::run_one_of(choice, 3, [&](int index, bool rehearsal) {
        if (!rehearsal) counts[index].add_(at::ones({}, device));
      });
    } else {
      counts.add_(at::arange(3, device) == choice);
    }
    beside(counts);
    return Tensors{{"counts", counts}};
  });
  for (const int choice : {2, 0, 1, 1, 2, 0, 1, 2}) {
    const Arrays outputs = runner.run({{"choice", to_array(at::tensor(choice))}}).get();
    CHECK(same(to_tensor(outputs.at("counts")), at::eye(3)[choice]));
  }
  return calls;
}

}  // namespace

TEST_CASE("only the chosen case runs") {
  check_choices(at::kCPU, [](const Tensor&) {});
}

TEST_CASE("a graph chooses anew at every replay", "[gpu]") {
  const auto gpu = find_gpu();
  if (!gpu) return;
  CHECK(check_choices(*gpu, [](const Tensor&) {}) == 2);
}

TEST_CASE("work that no graph can hold goes on without one", "[gpu]") {
  const auto gpu = find_gpu();
  if (!gpu) return;
  CHECK(check_choices(*gpu, [](const Tensor& counts) { (void)counts.sum().item<float>(); }) == 10);
  CHECK(check_choices(*gpu, [](const Tensor&) {}) == 2);
}

#ifdef MASKWRIGHT_CUDA
TEST_CASE("choices share a graph with event nodes such as NCCL adds for several ranks", "[gpu]") {
  const auto gpu = find_gpu();
  if (!gpu) return;
  cudaEvent_t event = nullptr;
  REQUIRE(cudaEventCreateWithFlags(&event, cudaEventDisableTiming) == cudaSuccess);
  const int calls = check_choices(*gpu, [&](const Tensor&) {
    cudaStream_t stream = c10::cuda::getCurrentCUDAStream();
    cudaStreamCaptureStatus status{};
    cudaStreamIsCapturing(stream, &status);
    if (status == cudaStreamCaptureStatusNone) return;
    REQUIRE(cudaStreamWaitEvent(stream, event, cudaEventWaitExternal) == cudaSuccess);
    REQUIRE(cudaEventRecordWithFlags(event, stream, cudaEventRecordExternal) == cudaSuccess);
  });
  cudaEventDestroy(event);
  // A graph with the conditional nodes takes two calls, and one without them two more.
  WARN("the host did the work " << calls << " times");
  CHECK(calls <= 4);
}
#endif
