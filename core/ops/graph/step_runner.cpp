#ifdef MASKWRIGHT_CUDA
#include <ATen/cuda/CUDAEvent.h>
#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>

#include <thread>

#include <maskwright/core/ops/graph/streams.h>
#endif

#include <deque>
#include <mutex>

#include <maskwright/core/log.h>
#include <maskwright/core/ops/core_sharing.h>
#include <maskwright/core/ops/device.h>
#include <maskwright/core/ops/graph/step_runner.h>

namespace maskwright {

#ifdef MASKWRIGHT_CUDA
namespace {

using Event = at::cuda::CUDAEvent;

constexpr size_t kCallsInFlight = 2;

std::string signature(const Arrays& inputs, int variant) {
  std::string text = std::to_string(variant);
  for (const auto& [name, array] : inputs)
    text += fmt::format(" {} {}", name, fmt::join(array.shape, ","));
  return text;
}

/// Graphs borrow their memory from a pool of LibTorch's own allocator.
bool allocator_has_pools() {
  static const bool native = [] {
    const std::string name = c10::cuda::CUDACachingAllocator::name();
    if (name != "native") {
      log_warning("with the {} allocator there are no CUDA graphs, so the GPU runs more slowly",
                  name);
    }
    return name == "native";
  }();
  return native;
}

class GpuRunner {
 public:
  GpuRunner(at::Device device, bool capture, StepRunner::Work work)
      : device_(device),
        capture_(capture && allocator_has_pools()),
        work_(std::move(work)),
        upload_stream_(c10::cuda::getStreamFromPool(/*isHighPriority=*/true, device.index())),
        download_stream_(c10::cuda::getStreamFromPool(/*isHighPriority=*/true, device.index())) {}

  GpuRunner(const GpuRunner&) = delete;
  GpuRunner& operator=(const GpuRunner&) = delete;

  ~GpuRunner() {
    for (const auto& call : in_flight_) cudaEventSynchronize(call->done.event());
  }

  std::future<Arrays> run(const Arrays& inputs, int variant) {
    const c10::cuda::CUDAGuard guard(device_);
    const auto stream = c10::cuda::getCurrentCUDAStream();
    wait_until(kCallsInFlight);
    const auto call = std::make_shared<Call>();
    call->inputs = inputs;
    // An idle GPU has nothing to do while the copies run, so they go the shortest way.
    const std::string key = signature(inputs, variant);
    const bool idle = (in_flight_.empty() || in_flight_.back()->done.query()) &&
                      graphs_.contains(key) && is_graphed();
    if (!idle) upload(*call).block(stream);
    call->results = idle ? replay(key, to_tensors(inputs)) : work_on(key, call->uploaded);
    if (!idle) {  // The next replay would overwrite them.
      for (auto& [name, tensor] : call->results) tensor = tensor.detach().clone();
      Event copied;
      copied.record(stream);
      copied.block(download_stream_);
    }
    const c10::cuda::CUDAStreamGuard download(idle ? stream : download_stream_);
    for (const auto& [name, tensor] : call->results) {
      const Array& array = call->outputs[name] = empty_array_like(tensor, host_allocator(device_));
      to_tensor(array).copy_(tensor.detach(), /*non_blocking=*/true);
    }
    call->done.record();
    in_flight_.push_back(call);
    return std::async(std::launch::deferred, [call] {
      call->done.synchronize();
      return call->outputs;
    });
  }

  // A plain run cannot use the graphs' memory. Capturing them again is quick, and this way a run
  // that fits at its first step fits at every step.
  void drop_graphs() {
    if (graphs_.empty()) return;
    wait_until(0);
    graphs_.clear();
    c10::cuda::CUDACachingAllocator::emptyCache();
  }

 private:
  /// Holds on to what the GPU may still be reading or writing.
  struct Call {
    Arrays inputs;
    Tensors uploaded, results;
    Arrays outputs;
    Event done;
  };

  struct Graph {
    Tensors inputs;
    Tensors outputs;
    at::cuda::CUDAGraph graph;
  };

  Event upload(Call& call) {
    const c10::cuda::CUDAStreamGuard guard(upload_stream_);
    for (const auto& [name, array] : call.inputs) {
      call.uploaded[name] = to_tensor(array).to(device_, /*non_blocking=*/true);
    }
    Event uploaded;
    uploaded.record(upload_stream_);
    return uploaded;
  }

  void wait_until(size_t calls) {
    for (; in_flight_.size() > calls; in_flight_.pop_front()) {
      Call& call = *in_flight_.front();
      call.done.synchronize();
      call.inputs.clear();
      call.uploaded.clear();
      call.results.clear();
    }
  }

  [[nodiscard]] bool is_graphed() const {
    return capture_ && c10::cuda::getCurrentCUDAStream() != c10::cuda::getDefaultCUDAStream();
  }

  Tensors work_on(const std::string& key, const Tensors& inputs) {
    const bool graphed = is_graphed();
    // cuDNN and cuBLAS choose their kernels in a plain run, and keep them for that thread alone.
    const auto planner = planned_.find(key);
    const bool seen = planner != planned_.end();
    if (graphed && seen && planner->second == std::this_thread::get_id()) try_capture(key, inputs);
    if (graphed && graphs_.contains(key)) return replay(key, inputs);
    if (graphed) drop_graphs();
    const bool moved = seen && planned_.contains(key);  // A refusal forgets the plans.
    const ops::ChoiceScope choices(graphed && capture_ && choices_);
    Tensors outputs = work_(inputs);
    planned_[key] = std::this_thread::get_id();
    if (graphed && moved) try_capture(key, inputs);  // The next call may be from yet another.
    return outputs;
  }

  /// After a first refusal the work is planned again without conditional nodes.
  void try_capture(const std::string& key, const Tensors& inputs) {
    if (graphs_.contains(key)) return;
    try {
      std::unique_ptr<Graph> graph = capture(inputs);
      graphs_[key] = std::move(graph);
    } catch (const std::exception& error) {
      if (is_out_of_memory(error)) throw;
      capture_ = std::exchange(choices_, false);
      planned_.clear();
      log_warning("CUDA refused a graph of this work, so it {}: {:.300}",
                  capture_ ? "is tried in a simpler form" : "runs more slowly without one",
                  cause_of(error));
    }
  }

  Tensors replay(const std::string& key, const Tensors& inputs) {
    Graph& graph = *graphs_.at(key);
    for (const auto& [name, tensor] : inputs)
      graph.inputs.at(name).copy_(tensor, /*non_blocking=*/true);
    graph.graph.replay();
    return graph.outputs;
  }

  std::unique_ptr<Graph> capture(const Tensors& inputs) {
    static std::mutex one_at_a_time;  // Or one graph's pool would serve another's capture.
    const std::scoped_lock lock(one_at_a_time);
    wait_until(0);
    c10::cuda::CUDACachingAllocator::emptyCache();
    auto made = std::make_unique<Graph>();
    for (const auto& [name, tensor] : inputs) made->inputs[name] = at::empty_like(tensor);
    // One graph runs at a time and its outputs leave at once, so all share one pool of memory.
    const auto pool =
        graphs_.empty() ? at::cuda::graph_pool_handle() : graphs_.begin()->second->graph.pool();
    made->graph.capture_begin(pool, cudaStreamCaptureModeRelaxed);
    try {
      if (choices_) serve_every_capturing_stream(pool);
      const ops::ChoiceScope choices(choices_);
      made->outputs = work_(made->inputs);
    } catch (...) {
      abandon(made->graph, pool);
      throw;
    }
    made->graph.capture_end();
    return made;
  }

  // LibTorch lends a graph's pool only to its own capture, but a conditional node has another.
  void serve_every_capturing_stream(at::cuda::MempoolId_t pool) const {
    namespace allocator = c10::cuda::CUDACachingAllocator;
    allocator::endAllocateToPool(device_.index(), pool);
    allocator::beginAllocateToPool(device_.index(), pool, [](cudaStream_t stream) {
      cudaStreamCaptureStatus status{};
      C10_CUDA_CHECK(cudaStreamIsCapturing(stream, &status));
      return status != cudaStreamCaptureStatusNone;
    });
    allocator::releasePool(device_.index(), pool);  // The graph has counted its use already.
  }

  /// The fault that broke the capture is the one to report, not those that it causes here.
  void abandon(at::cuda::CUDAGraph& graph, at::cuda::MempoolId_t pool) const {
    const auto quietly = [](const auto& step) {
      try {
        step();
        return true;
      } catch (const c10::Error&) {
        cudaGetLastError();
        return false;
      }
    };
    if (quietly([&] { graph.capture_end(); })) return;
    quietly([&] { c10::cuda::CUDACachingAllocator::endAllocateToPool(device_.index(), pool); });
  }

  at::Device device_;
  bool capture_;
  StepRunner::Work work_;
  c10::cuda::CUDAStream upload_stream_, download_stream_;
  bool choices_ = true;
  std::map<std::string, std::thread::id> planned_;
  std::map<std::string, std::unique_ptr<Graph>> graphs_;
  std::deque<std::shared_ptr<Call>> in_flight_;
};

}  // namespace
#endif

struct StepRunner::State {
  std::function<std::future<Arrays>(const Arrays&, int)> run;
  std::function<void()> drop_graphs = [] {};
};

StepRunner::StepRunner([[maybe_unused]] at::Device device, [[maybe_unused]] bool capture, Work work)
    : state_(std::make_unique<State>()) {
#ifdef MASKWRIGHT_CUDA
  if (device.is_cuda()) {
    const auto runner = std::make_shared<GpuRunner>(device, capture, std::move(work));
    state_->run = std::bind_front(&GpuRunner::run, runner);
    state_->drop_graphs = [runner] { runner->drop_graphs(); };
    return;
  }
#endif
  state_->run = [work = std::move(work), cores = std::make_shared<ops::CoreSharing>()](
                    const Arrays& inputs, int /*variant*/) {
    std::promise<Arrays> outputs;
    cores->run([&] { outputs.set_value(to_arrays(work(to_tensors(inputs)))); });
    return outputs.get_future();
  };
}

StepRunner::~StepRunner() = default;

std::future<Arrays> StepRunner::run(const Arrays& inputs, int variant) {
  return state_->run(inputs, variant);
}

void StepRunner::drop_graphs() { state_->drop_graphs(); }

}  // namespace maskwright
