#include <maskwright/core/ops/kernels/conditional.h>
#include <maskwright/core/ops/kernels/cuda_support.cuh>

namespace maskwright::kernels {

#if CUDART_VERSION >= 13000
namespace {

__global__ void set_condition(cudaGraphConditionalHandle condition, const int32_t* choice,
                              int wanted) {
  cudaGraphSetConditional(condition, *choice == wanted);
}

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(std::string("a CUDA graph's conditional node could not be captured (") +
                           cudaGetErrorString(status) + ")");
}

}  // namespace

bool has_conditional_nodes() { return true; }

void capture_if(const int32_t* choice, int wanted, Stream outer, Stream inner,
                const std::function<void()>& queue) {
  const auto own = static_cast<cudaStream_t>(outer);
  cudaStreamCaptureStatus status{};
  cudaGraph_t graph = nullptr;
  check(cudaStreamGetCaptureInfo(own, &status, nullptr, &graph));
  cudaGraphNodeParams node_options{cudaGraphNodeTypeConditional};
  cudaConditionalNodeParams& conditional = node_options.conditional;
  conditional.type = cudaGraphCondTypeIf;
  conditional.size = 1;
  check(cudaGraphConditionalHandleCreate(&conditional.handle, graph));
  start(set_condition, 1, 1, 0, outer, conditional.handle, choice, wanted);

  const cudaGraphNode_t* before = nullptr;
  const cudaGraphEdgeData* edges = nullptr;
  size_t count = 0;
  cudaGraphNode_t node = nullptr;
  check(cudaStreamGetCaptureInfo(own, &status, nullptr, nullptr, &before, &edges, &count));
  check(cudaGraphAddNode(&node, graph, before, edges, count, &node_options));
  check(cudaStreamUpdateCaptureDependencies(own, &node, nullptr, 1,
                                            cudaStreamSetCaptureDependencies));

  const auto body = static_cast<cudaStream_t>(inner);
  check(cudaStreamBeginCaptureToGraph(body, conditional.phGraph_out[0], nullptr, nullptr, 0,
                                      cudaStreamCaptureModeRelaxed));
  try {
    queue();
  } catch (...) {
    cudaStreamEndCapture(body, &graph);
    throw;
  }
  check(cudaStreamEndCapture(body, &graph));
}

#else

bool has_conditional_nodes() { return false; }

void capture_if(const int32_t*, int, Stream, Stream, const std::function<void()>&) {
  throw std::logic_error("capture_if needs CUDA 13");
}

#endif

}  // namespace maskwright::kernels
