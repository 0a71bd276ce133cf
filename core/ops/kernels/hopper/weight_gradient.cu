// For one tap, the gradient is a matrix product of inputs by outputs that is as deep as there are
// pixels. A cluster of two blocks takes 256 by 256 of it on a share of the pixels; the clusters of
// all taps pass over the same pixels together, so that each is read from memory once. The input
// lies channels-last, and is transposed on its way to the registers.
#include <algorithm>

#include <maskwright/core/ops/kernels/hopper/tensor_maps.cuh>

namespace maskwright::kernels {
namespace {

using namespace hopper;
using Job = Float8WeightGradient;
using Ring = hopper::Ring<Job::kChannels, 2>;

constexpr int kStages = 4;
constexpr int kColumnBytes = Job::kChannels * Job::kPixels;
constexpr int kSharedBytes = kAlignment + kStages * (Ring::kStageBytes + 16);
constexpr int kStepsAFlush = 32;  // In 8 bits the tensor cores keep only 14 bits of a sum.

struct Share {
  int tap, first_input, slice;  // The slice is of the outputs.
  int first_step, steps, stride;
};

__device__ Share share_of(const Job& job, int splits) {
  int index = blockIdx.x;
  const int first_input = peel(index, job.inputs / kDepthBytes) * kDepthBytes;
  const int tap = peel(index, 9);
  const int slice = peel(index, job.outputs / Job::kChannels);
  return {tap,
          first_input,
          slice,
          index,
          static_cast<int>(divide_up(job.images * job.height * job.width, Job::kPixels)),
          splits};
}

__device__ void copy(const Job& job, const Share& share, const CUtensorMap& pixels, Ring& ring) {
  const int own = blockIdx.x % 2 * (kColumnBytes / 2);
  for (int step = share.first_step; step < share.steps; step += share.stride, ring.advance()) {
    int image = step * Job::kPixels;
    const int x = peel(image, job.width) - 1;
    const int y = peel(image, job.height) - 1;
    const uint32_t barrier = ring.claim(Ring::kStageBytes);
    copy_tap(ring.current(), pixels, barrier, share.first_input, x, y, image, share.tap % 3,
             share.tap / 3);
    copy_to_both(ring.current() + kBoxBytes + own,
                 static_cast<const char*>(job.columns) +
                     (int64_t{share.slice} * share.steps + step) * kColumnBytes + own,
                 kColumnBytes / 2, barrier);
  }
}

// A thread's two rows of sums are neighbouring inputs.
__device__ void flush(const Job& job, const Share& share, const float (&sums)[128]) {
  const float factor = *job.input_factor * *job.columns_factor;
  float* first = job.gradient + share.tap * job.inputs + share.first_input + threadIdx.x / 4 * 2;
  each_lane<64>([&](int i) {
    const int output =
        share.slice * Job::kChannels + Job::channel_at(i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2);
    const float scale = factor * job.norm.scale(output);
    const float* two = &sums[i / 2 * 4 + i % 2];
    atomicAdd(reinterpret_cast<float2*>(first + output * 9 * job.inputs),
              float2{scale * two[0], scale * two[2]});
  });
}

__device__ void compute(const Job& job, const Share& share, Ring& ring) {
  const int lane = threadIdx.x % 32;
  const uint32_t own = lane * kDepthBytes + 16 * (threadIdx.x / 32 ^ lane % 8);
  for (int step = share.first_step; step < share.steps;) {
    float sums[128] = {};
    for (int done = 0; done < kStepsAFlush && step < share.steps;
         ++done, step += share.stride, ring.advance()) {
      wait_for(ring.filled(ring.stage), ring.phase);
      uint32_t left[4][4];
      each_lane<4>([&](int k) {
        const uint4 pairs = read_transposed(ring.current() + 32 * k * kDepthBytes + own);
        left[k][0] = __byte_perm(pairs.x, pairs.y, 0x6420);
        left[k][1] = __byte_perm(pairs.x, pairs.y, 0x7531);
        left[k][2] = __byte_perm(pairs.z, pairs.w, 0x6420);
        left[k][3] = __byte_perm(pairs.z, pairs.w, 0x7531);
      });
      each_lane<16>([&](int i) { asm volatile("" : "+r"(left[i / 4][i % 4])::"memory"); });
      pin(sums);
      begin_products();
      each_lane<4>([&](int k) {
        multiply_held(sums, left[k],
                      narrow_matrix_at(ring.current() + kBoxBytes + k * kColumnBytes / 4,
                                       16 * Job::kChannels),
                      1);
      });
      commit_products();
      await_products<0>();
      pin(sums);
      ring.release(ring.stage);
    }
    flush(job, share, sums);
  }
}

__global__ void __cluster_dims__(2, 1, 1) __launch_bounds__(kThreads, 1)
    weight_gradient(const __grid_constant__ CUtensorMap pixels, const __grid_constant__ Job job,
                    int splits) {
  Ring ring(kStages, kStages * Ring::kStageBytes);
  const Share share = share_of(job, splits);
  ring.run([&] { copy(job, share, pixels, ring); }, [&] { compute(job, share, ring); });
}

}  // namespace

template <>
void run_cuda(const Float8WeightGradient& job, Stream stream) {
  const int blocks = 9 * job.inputs / kDepthBytes * (job.outputs / Job::kChannels);
  const int splits = std::max(multiprocessors() / blocks, 1);
  const CUtensorMap pixels = window_map(1, job.input,
                                        {cuuint64_t(job.inputs), cuuint64_t(job.width),
                                         cuuint64_t(job.height), cuuint64_t(job.images)},
                                        1, 1);
  start_early(weight_gradient, blocks * splits, kSharedBytes, stream, pixels, job, splits);
}

}  // namespace maskwright::kernels
