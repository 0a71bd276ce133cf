#include <maskwright/core/ops/gpu_features.h>
#include <maskwright/core/ops/kernels/convolution.h>
#include <maskwright/core/ops/kernels/hopper/convolution.h>
#include <maskwright/core/ops/launch.h>
#include <maskwright/core/ops/maps/tiled_convolution.h>

namespace maskwright::ops {
namespace {

using kernels::Operand;
using kernels::TiledConvolution;
using kernels::ToFloat8;

// Fewer pixels leave most of the card idle, and cuDNN has smaller tiles.
constexpr int64_t kLeastPixels = 2048;
constexpr int64_t kLeastPixelsForFp8 = 16384;
constexpr int64_t kFp8Channels = 256;

int64_t pixels_of(const Tensor& x) { return x.numel() / x.size(1); }

template <typename Kernel>
void launch_on_gpu([[maybe_unused]] at::Device device, [[maybe_unused]] const Kernel& kernel) {
#ifdef MASKWRIGHT_CUDA
  const c10::DeviceGuard guard(device);
  kernels::run_cuda(kernel, current_stream(device));
#endif
}

/// job: with its operand and all that follows the product.
void run(TiledConvolution job, Tensor x, Tensor weight) {
  job.images = extent(x, 0);
  job.height = extent(x, 2);
  job.width = extent(x, 3);
  job.inputs = extent(x, 1);
  job.outputs = extent(weight, 0);
  job.side = extent(weight, 2);
  Tensor numbers;
  if (job.operand != Operand::kBFloat16) {
    const Tensor small_x = at::empty({x.numel()}, x.options().dtype(at::kByte));
    const Tensor small_weight = at::empty({weight.numel()}, small_x.options());
    numbers = at::empty({2 + 2 * ToFloat8::kScratch}, x.options().dtype(at::kFloat));
    job.factors = pointer<float>(numbers);
    launch_on_gpu(
        x.device(),
        ToFloat8{{{x.numel(), job.operand, pointer(x), pointer(small_x)},
                  {weight.numel(), Operand::kFloat8, pointer(weight), pointer(small_weight)}},
                 pointer<float>(numbers) + 2,
                 pointer<float>(numbers)});
    x = small_x;
    weight = small_weight;
  }
  job.input = pointer(x);
  job.weight = pointer(weight);
  launch_on_gpu(x.device(), job);
}

}  // namespace

bool can_tile(const Tensor& x, const Tensor& weight, const ConvGeometry& g) {
  const int64_t side = weight.size(2);
  const int input_step =
      x.requires_grad() ? TiledConvolution::kOutputStep : TiledConvolution::kInputBytes / 2;
  return x.scalar_type() == at::kBFloat16 && gpu_has(x.device(), GpuFeature::kHopper) &&
         (side == 1 || side == 3) && weight.size(3) == side && g.padding == side / 2 &&
         g.stride == 1 && g.dilation == 1 && g.groups == 1 && !g.transposed &&
         weight.size(0) % TiledConvolution::kOutputStep == 0 && weight.size(1) % input_step == 0 &&
         weight.size(0) <= TiledConvolution::kMostOutputs && pixels_of(x) >= kLeastPixels;
}

bool suits_fp8(const Tensor& x, const Tensor& weight) {
  return weight.size(2) == 3 && weight.size(0) % kFp8Channels == 0 &&
         weight.size(1) % kFp8Channels == 0 && pixels_of(x) >= kLeastPixelsForFp8;
}

Tensor tiled_forward(const Tensor& x, const ConvWeights& cast, const Tensor& residual, bool rectify,
                     bool fp8) {
  Tensor y = empty_map({x.size(0), cast.weight.size(0), x.size(2), x.size(3)}, x);
  TORCH_CHECK(!residual.defined() || residual.sizes() == y.sizes(), "convolve: got a residual ",
              residual.sizes(), ", want ", y.sizes());
  run({.operand = fp8 ? Operand::kFloat8 : Operand::kBFloat16,
       .bias = pointer(cast.bias),
       .residual = pointer(residual),
       .rectify = rectify,
       .output = pointer(y)},
      x, cast.weight);
  return y;
}

Tensor tiled_input_gradient(const Tensor& gradient, const Tensor& weight, const Tensor& so_far,
                            const Tensor& gate, bool fp8) {
  const int side = extent(weight, 2);
  const Tensor mirrored = empty_map({weight.size(1), weight.size(0), side, side}, weight);
  launch(weight.device(),
         kernels::MirrorWeights{weight.numel() / kernels::kLanes, element_of(weight),
                                extent(weight, 0), side * side, extent(weight, 1), pointer(weight),
                                pointer(mirrored)});
  Tensor result =
      so_far.defined()
          ? so_far
          : empty_map({gradient.size(0), weight.size(1), gradient.size(2), gradient.size(3)},
                      gradient);
  run({.operand = fp8 ? Operand::kWideFloat8 : Operand::kBFloat16,
       .residual = pointer(so_far),
       .gate = pointer(gate),
       .output = pointer(result)},
      gradient, mirrored);
  return result;
}

}  // namespace maskwright::ops
