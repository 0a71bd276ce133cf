#include <vector>

#include <maskwright/core/ops/kernels/conditional.h>
#include <maskwright/core/ops/kernels/cuda_support.cuh>

namespace maskwright::kernels {

#if CUDART_VERSION >= 13000
namespace {

__global__ void set_condition(cudaGraphConditionalHandle condition, const int32_t* choice) {
  cudaGraphSetConditional(condition, *choice);
}

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(std::string("a CUDA graph's conditional node could not be captured (") +
                           cudaGetErrorString(status) + ")");
}

}  // namespace

bool has_conditional_nodes() { return true; }

void capture_switch(const int32_t* choice, int count, Stream outer, Stream inner,
                    const std::function<void(int)>& queue) {
  const auto own = static_cast<cudaStream_t>(outer);
  cudaStreamCaptureStatus status{};
  cudaGraph_t graph = nullptr;
  check(cudaStreamGetCaptureInfo(own, &status, nullptr, &graph));
  cudaGraphNodeParams node_options{cudaGraphNodeTypeConditional};
  cudaConditionalNodeParams& conditional = node_options.conditional;
  conditional.type = cudaGraphCondTypeSwitch;
  conditional.size = count;
  check(cudaGraphConditionalHandleCreate(&conditional.handle, graph));
  start(set_condition, 1, 1, 0, outer, conditional.handle, choice);

  const cudaGraphNode_t* before = nullptr;
  const cudaGraphEdgeData* edges = nullptr;
  size_t waits = 0;
  cudaGraphNode_t node = nullptr;
  check(cudaStreamGetCaptureInfo(own, &status, nullptr, nullptr, &before, &edges, &waits));
  check(cudaGraphAddNode(&node, graph, before, edges, waits, &node_options));
  check(cudaStreamUpdateCaptureDependencies(own, &node, nullptr, 1,
                                            cudaStreamSetCaptureDependencies));

  const auto body = static_cast<cudaStream_t>(inner);
  const std::vector cases(conditional.phGraph_out, conditional.phGraph_out + count);
  for (int index = count - 1; index >= 0; --index) {
    check(cudaStreamBeginCaptureToGraph(body, cases[index], nullptr, nullptr, 0,
                                        cudaStreamCaptureModeRelaxed));
    try {
      queue(index);
    } catch (...) {
      cudaStreamEndCapture(body, &graph);
      throw;
    }
    check(cudaStreamEndCapture(body, &graph));
  }
}

#else

bool has_conditional_nodes() { return false; }

void capture_switch(const int32_t*, int, Stream, Stream, const std::function<void(int)>&) {
  throw std::logic_error("capture_switch needs CUDA 13");
}

#endif

}  // namespace maskwright::kernels
