#include <ATen/Version.h>

#include <algorithm>

#include <maskwright/core/ops/kernels/winograd.h>
#include <maskwright/core/ops/maps/winograd.h>

namespace maskwright::ops {
namespace {

using kernels::WinogradShape;

constexpr int kLeastTiles = 8;  // Fewer do not pay for transforming the weights.
constexpr int kTilesASlice = 128;
constexpr int kMostValuesInSlices = 1 << 20;

// LibTorch's own choice, which ATEN_CPU_CAPABILITY can lower.
const std::string& instructions() {
  static const std::string name = at::get_cpu_capability();
  return name;
}

WinogradShape shape_of(const Tensor& x, int64_t outputs) {
  return {extent(x, 0),
          extent(x, 2),
          extent(x, 3),
          extent(x, 1),
          static_cast<int>(outputs),
          instructions() == "AVX512"};
}

Tensor run(const Tensor& x, const CastWeights& cast, const Tensor& residual, bool rectify,
           bool backward) {
  Tensor y = empty_map({x.size(0), cast.weight.size(backward ? 1 : 0), x.size(2), x.size(3)}, x);
  if (residual.defined()) check_residual(residual.sizes(), y.sizes());
  kernels::run_cpu(kernels::Winograd{shape_of(x, y.size(1)), backward, pointer<float>(x),
                                     pointer<float>(cast.weight), pointer<float>(cast.bias),
                                     pointer<float>(residual), rectify, pointer<float>(y)});
  return y;
}

}  // namespace

bool suits_winograd(const Tensor& x, const Tensor& weight, const ConvGeometry& g) {
  return x.is_cpu() && execution().accumulate_in_place && instructions().starts_with("AVX") &&
         weight.size(2) == 3 && weight.size(3) == 3 && g.stride == 1 && g.padding == 1 &&
         g.dilation == 1 && g.groups == 1 && !g.transposed &&
         weight.size(0) % WinogradShape::kChannelStep == 0 &&
         weight.size(1) % WinogradShape::kChannelStep == 0 && shape_of(x, 0).tiles() >= kLeastTiles;
}

Tensor winograd_forward(const Tensor& x, const CastWeights& cast, const Tensor& residual,
                        bool rectify) {
  return run(x, cast, residual, rectify, false);
}

Tensor winograd_gradient(const Tensor& gradient, const Tensor& x, const Tensor& weight,
                         bool of_weight) {
  if (!of_weight) return run(gradient, {weight}, {}, false, true);
  const WinogradShape shape = shape_of(x, weight.size(0));
  const int slices = std::max(1, std::min(shape.tiles() / kTilesASlice,
                                          static_cast<int>(kMostValuesInSlices / weight.numel())));
  const Tensor parts = at::empty({slices, shape.outputs, 3, 3, shape.inputs}, x.options());
  kernels::run_cpu(kernels::WinogradWeightGradient{
      shape, slices, pointer<float>(x), pointer<float>(gradient), pointer<float>(parts)});
  return (slices > 1 ? parts.sum(0) : parts[0]).permute({0, 3, 1, 2});
}

}  // namespace maskwright::ops
