#pragma once

#include <maskwright/core/ops/kernels/cuda_support.cuh>
#include <maskwright/core/ops/kernels/hopper/instructions.cuh>

// One thread keeps the copy engine ahead in a ring of stages, and two groups of warps multiply.
namespace maskwright::kernels::hopper {

inline constexpr int kTileRows = 128;
inline constexpr int kDepthBytes = TiledConvolution::kInputBytes;
inline constexpr int kBoxBytes = kTileRows * kDepthBytes;
inline constexpr int kMultiplyingWarps = 8;
inline constexpr int kThreads = 32 * (kMultiplyingWarps + 4);
inline constexpr int kAlignment = 1024;

/// A stage holds a box of pixels, and kColumns rows that all kBlocks of a cluster read.
template <int kColumnCount, int kBlockCount>
struct Ring {
  static constexpr int kColumns = kColumnCount;
  static constexpr int kBlocks = kBlockCount;
  static constexpr int kStageBytes = kBoxBytes + kColumns * kDepthBytes;

  uint32_t ring;  // Where it starts.
  int stages, barriers_at;
  int stage = 0;
  uint32_t phase = 0;

  __device__ Ring(int count, int barriers) : stages(count), barriers_at(barriers) {
    extern __shared__ uint8_t shared[];
    const auto start = static_cast<uint32_t>(__cvta_generic_to_shared(shared));
    ring = (start + kAlignment - 1) / kAlignment * kAlignment;
  }

  __device__ uint32_t current() const { return ring + stage * kStageBytes; }
  __device__ uint32_t filled(int index) const { return ring + barriers_at + 16 * index; }
  __device__ uint32_t emptied(int index) const { return filled(index) + 8; }
  __device__ void advance() {
    if (++stage < stages) return;
    stage = 0;
    phase ^= 1;
  }

  /// Waits until the current stage is free. Returns the barrier for the copies into it.
  __device__ uint32_t claim(int bytes) const {
    wait_for(emptied(stage), phase ^ 1);
    expect_bytes(filled(stage), bytes);
    return filled(stage);
  }
  __device__ void release(int index) const {
    if (threadIdx.x % 32 < kBlocks) arrive_at(emptied(index), threadIdx.x % 32);
  }

  /// The whole of a kernel.
  template <typename Copy, typename Compute>
  __device__ __forceinline__ void run(const Copy& copy, const Compute& compute) const {
    if (threadIdx.x == 0) {
      for (int index = 0; index < stages; ++index) {
        init_barrier(filled(index), 1);
        init_barrier(emptied(index), kMultiplyingWarps * kBlocks);
      }
      asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async;" ::: "memory");
    }
    sync_cluster();
    take_turn();
    // No block may leave while another can still write to its barriers.
    if (threadIdx.x >= 32 * kMultiplyingWarps) {
      asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
      if (threadIdx.x == 32 * kMultiplyingWarps) copy();
      __syncwarp();
      if (kBlocks > 1) sync_cluster();
    } else {
      asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
      compute();
      if (kBlocks > 1) sync_cluster();
    }
  }
};

/// Lets a kernel of `Ring::run` take its place on the card while the one before it ends.
template <typename... Parameters, typename... Arguments>
void start_early(void (*kernel)(Parameters...), int blocks, size_t shared_bytes, Stream stream,
                 const Arguments&... arguments) {
  constexpr int kMostSharedBytes = 227 << 10;
  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kMostSharedBytes);
  cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t launch{
      dim3(blocks), dim3(kThreads), shared_bytes, static_cast<cudaStream_t>(stream), &early, 1};
  cudaLaunchKernelEx(&launch, kernel, arguments...);
  check_started();
}

}  // namespace maskwright::kernels::hopper
