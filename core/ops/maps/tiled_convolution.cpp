#include <maskwright/core/ops/differentiable.h>
#include <maskwright/core/ops/gpu_features.h>
#include <maskwright/core/ops/graph/streams.h>
#include <maskwright/core/ops/kernels/hopper/convolution.h>
#include <maskwright/core/ops/maps/tiled_convolution.h>

namespace maskwright::ops {
namespace {

using kernels::Float8WeightGradient;
using kernels::Operand;
using kernels::TiledConvolution;
using kernels::ToFloat8;

constexpr int64_t kLeastPixels = 1024;  // Fewer leave the card idle, and cuDNN has smaller tiles.
constexpr int64_t kLeastPixelsForFp8 = 6000;
constexpr int64_t kLeastPixelsForRounding = 200000;
constexpr int64_t kFp8Channels = Float8WeightGradient::kChannels;
constexpr int64_t kFewPixels = 100000;  // Then starting cuDNN's kernel costs more than it saves.
constexpr int64_t kStripWeights = int64_t{64} * 64 * 9;  // These stay in shared memory.
constexpr int64_t kWideTile = 128;
constexpr int64_t kMostDepthForNarrowTiles = 256;  // Deeper ones wait for shared memory.

int64_t pixels_of(const Tensor& x) { return x.numel() / x.size(1); }

bool has_tiles(const Tensor& x, const Tensor& weight, const ConvGeometry& g, bool backward) {
  const int64_t side = weight.size(2);
  const int64_t outputs = weight.size(backward ? 1 : 0);
  return x.scalar_type() == at::kBFloat16 && gpu_has(x.device(), GpuFeature::kHopper) &&
         (side == 1 || side == 3) && weight.size(3) == side && g.padding == side / 2 &&
         (g.stride == 1 || g.stride == 2) && g.dilation == 1 && g.groups == 1 && !g.transposed &&
         weight.size(0) % TiledConvolution::kOutputStep == 0 &&
         weight.size(1) % TiledConvolution::kOutputStep == 0 &&
         outputs <= TiledConvolution::kMostOutputs &&
         (outputs % kWideTile == 0 || (weight.numel() == kStripWeights && g.stride == 1) ||
          weight.numel() / outputs <=
              (pixels_of(x) <= kFewPixels ? 4 : 1) * kMostDepthForNarrowTiles) &&
         pixels_of(x) >= kLeastPixels * g.stride * g.stride;
}

TiledConvolution::Product product_of(const Tensor& x, const Tensor& weight, const Tensor& bias,
                                     int stride) {
  return {extent(x, 2), extent(x, 3), extent(x, 1),    extent(weight, 2),
          stride,       pointer(x),   pointer(weight), pointer(bias)};
}

Tensor bytes_like(const Tensor& tensor) {
  return tensor.defined() ? at::empty_like(tensor, at::kByte) : Tensor();
}

Tensor float8_numbers(const Tensor& like) {
  return at::empty({2 + 2 * ToFloat8::kScratch}, like.options().dtype(at::kFloat));
}

/// made: with its `columns` if they are wanted, and its map and factors if that is rounded already.
Float8 to_float8(const Tensor& map, const Tensor& weight, Operand operand, Float8 made,
                 const Tensor& sums = {}) {
  const int64_t count = made.map.defined() ? 0 : map.numel();
  if (count > 0) {
    made.map = bytes_like(map);
    made.factors = float8_numbers(map);
  }
  made.weight = bytes_like(weight);
  launch_on_gpu(map.device(), ToFloat8{{{count, operand, pointer(map), pointer(made.map)},
                                        {weight.defined() ? weight.numel() : 0, Operand::kFloat8,
                                         pointer(weight), pointer(made.weight)}},
                                       pointer<float>(made.factors) + 2,
                                       pointer<float>(made.factors),
                                       extent(map, 1),
                                       pointer(made.columns),
                                       pointer<float>(sums)});
  return made;
}

/// x, weight: of its first product.
void run(TiledConvolution job, const Tensor& x, const Tensor& weight, const Float8& rounded) {
  job.images = extent(x, 0);
  job.outputs = extent(weight, 0);
  if (rounded.map.defined()) {
    job.factors = pointer<float>(rounded.factors);
    job.first.input = pointer(rounded.map);
    job.first.weight = pointer(rounded.weight);
  }
  // A map is read from the end at which it was last written. Only rounding also goes backwards.
  thread_local const void* written_backwards = nullptr;
  job.backwards = job.first.input != written_backwards && !rounded.map.defined();
  written_backwards = !job.backwards                   ? nullptr
                      : job.follower.output != nullptr ? job.follower.output
                                                       : job.output;
  job.crowded = is_one_of_many();
  launch_on_gpu(x.device(), job);
}

}  // namespace

bool can_tile(const Tensor& x, const Tensor& weight, const ConvGeometry& geometry) {
  return has_tiles(x, weight, geometry, false);
}

bool can_tile_gradient(const Tensor& x, const Tensor& weight, const ConvGeometry& geometry) {
  return has_tiles(x, weight, geometry, true) && x.size(2) % geometry.stride == 0 &&
         x.size(3) % geometry.stride == 0;
}

bool suits_fp8(const Tensor& x, const ConvLayer& layer) {
  const Tensor& weight = layer.weights.weight;
  return can_tile(x, weight, layer.geometry) && weight.size(2) == 3 && layer.geometry.stride == 1 &&
         !needs_gradient(layer.weights.norm.weight) && weight.size(0) % kFp8Channels == 0 &&
         weight.size(1) % kFp8Channels == 0 && pixels_of(x) >= kLeastPixelsForFp8;
}

bool suits_rounding(const Tensor& x, const ConvLayer& layer) {
  return !layer.rectify && layer.geometry.stride == 1 &&
         layer.weights.weight.size(0) % kFp8Channels == 0 &&
         pixels_of(x) >= kLeastPixelsForRounding;
}

bool can_follow(int64_t outputs, const ConvLayer& next) {
  using Follower = TiledConvolution::Follower;
  const Tensor& weight = next.weights.weight;
  const ConvGeometry& g = next.geometry;
  return outputs == Follower::kInputs && weight.size(1) == outputs &&
         weight.size(0) <= Follower::kMostOutputs && weight.size(0) % kernels::kLanes == 0 &&
         weight.size(2) * weight.size(3) == 1 && g.stride == 1 && g.padding == 0 && !g.transposed;
}

TiledOutputs tiled_forward(const TiledForward& layer) {
  const auto& [x, cast, stride] = layer.first;
  const auto shrunk = [](const TiledForward::Product& product, int dim) {
    return (product.x.size(dim) - 1) / product.stride + 1;
  };
  const std::array sizes{x.size(0), cast.weight.size(0), shrunk(layer.first, 2),
                         shrunk(layer.first, 3)};
  TiledConvolution job{.height = static_cast<int>(sizes[2]),
                       .width = static_cast<int>(sizes[3]),
                       .operand = layer.fp8 ? Operand::kFloat8 : Operand::kBFloat16,
                       .first = product_of(x, cast.weight, cast.bias, stride),
                       .residual = pointer(layer.residual),
                       .coarse_residual = layer.coarse_residual,
                       .rectify = layer.rectify};
  if (const Tensor& added = layer.residual; added.defined()) {
    const int factor = layer.coarse_residual ? 2 : 1;
    check_residual({added.size(0), added.size(1), factor * added.size(2), factor * added.size(3)},
                   sizes);
  }
  if (const TiledForward::Product& second = layer.second; second.x.defined()) {
    check_residual(
        {second.x.size(0), second.cast.weight.size(0), shrunk(second, 2), shrunk(second, 3)},
        sizes);
    job.second = product_of(second.x, second.cast.weight, second.cast.bias, second.stride);
  }

  TiledOutputs made;
  if (layer.keeps_output || !layer.follower.weight.defined()) made.y = empty_map(sizes, x);
  if (layer.rounds) {
    made.output = {.map = bytes_like(made.y), .factors = float8_numbers(x).zero_()};
    job.rounded = pointer(made.output.map);
    job.rounded_factor = pointer<float>(made.output.factors);
    job.largest = job.rounded_factor + 2;
  }
  if (layer.bits)
    made.bits = at::empty({kernels::SignBits::bytes(made.y.numel())}, x.options().dtype(at::kByte));
  if (layer.moments) made.moments = at::zeros({2, sizes[1]}, x.options().dtype(at::kFloat));
  if (const CastWeights& next = layer.follower; next.weight.defined()) {
    made.followed = empty_map({sizes[0], next.weight.size(0), sizes[2], sizes[3]}, x);
    job.follower = {extent(next.weight, 0), pointer(next.weight), pointer(next.bias),
                    layer.rectify_follower, pointer(made.followed)};
  }
  job.output = layer.keeps_output ? pointer(made.y) : nullptr;
  job.own = layer.own;
  job.bits = pointer(made.bits);
  job.moments = pointer<float>(made.moments);
  if (layer.fp8) made.rounded = to_float8(x, cast.weight, job.operand, layer.input);
  run(job, x, cast.weight, made.rounded);
  return made;
}

Tensor tiled_input_gradient(const TiledBackward& layer) {
  const Tensor& gradient = layer.gradient;
  const bool sparse = layer.stride == 2 && layer.mirrored.size(2) == 1;
  Tensor result = sparse ? layer.so_far : Tensor();
  if (!result.defined()) {
    result = empty_map({gradient.size(0), layer.mirrored.size(0), layer.stride * gradient.size(2),
                        layer.stride * gradient.size(3)},
                       gradient);
    if (sparse) result.zero_();
  }
  run({.height = extent(result, 2),
       .width = extent(result, 3),
       .operand = layer.rounded.map.defined() ? Operand::kWideFloat8 : Operand::kBFloat16,
       .first = product_of(gradient, layer.mirrored, {}, 1),
       .spreads = layer.stride == 2,
       .residual = pointer(layer.so_far),
       .gate = layer.gate_bits.defined() ? nullptr : pointer(layer.gate),
       .gate_bits = pointer(layer.gate_bits),
       .output = pointer(result),
       .moments = pointer<float>(layer.moments),
       .weigher = pointer(layer.weigher)},
      gradient, layer.mirrored, layer.rounded);
  return result;
}

Float8 round_gradient(const Tensor& gradient, const Tensor& mirrored, const Tensor& sums) {
  const int64_t tiles = (pixels_of(gradient) - 1) / Float8WeightGradient::kPixels + 1;
  const Tensor columns = at::empty({tiles * Float8WeightGradient::kPixels * gradient.size(1)},
                                   gradient.options().dtype(at::kByte));
  return to_float8(gradient, mirrored, Operand::kWideFloat8, {.columns = columns}, sums);
}

void add_weight_gradient(const Float8& input, const Float8& gradient, const NormTensors& norm,
                         const Tensor& sum) {
  const Tensor& x = input.map;
  launch_on_gpu(
      x.device(),
      Float8WeightGradient{extent(x, 0), extent(x, 2), extent(x, 3), extent(x, 1), extent(sum, 0),
                           pointer(x), pointer(gradient.columns), pointer<float>(input.factors),
                           pointer<float>(gradient.factors), stored(norm), pointer<float>(sum)});
}

}  // namespace maskwright::ops
