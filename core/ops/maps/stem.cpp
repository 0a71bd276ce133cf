#include <maskwright/core/ops/gpu_features.h>
#include <maskwright/core/ops/kernels/resample.h>
#include <maskwright/core/ops/kernels/stem.h>
#include <maskwright/core/ops/launch.h>
#include <maskwright/core/ops/maps/fused_convolution.h>
#include <maskwright/core/ops/maps/fused_layer.h>
#include <maskwright/core/ops/maps/stem.h>

namespace maskwright::ops {
namespace {

bool suits_kernel(const Tensor& x, const Tensor& weight) {
  return x.scalar_type() != at::kFloat && x.size(1) == 3 && weight.size(1) == 3 &&
         x.size(2) % 4 == 0 && x.size(3) % 4 == 0 &&
         weight.size(0) % kernels::Stem::kOutputStep == 0 && weight.scalar_type() == at::kFloat &&
         weight.device() == x.device() && gpu_has(x.device(), GpuFeature::kAmpere);
}

Tensor run_kernel(const Tensor& x, const ConvLayer& layer, bool pools) {
  const Tensor weight = packed(layer.weights.weight.detach());
  const int shrink = pools ? 4 : 2;
  Tensor y = empty_map({x.size(0), weight.size(0), x.size(2) / shrink, x.size(3) / shrink}, x);
  launch_on_gpu(
      x.device(),
      kernels::Stem{element_of(x), extent(x, 0), extent(x, 2), extent(x, 3), extent(y, 1),
                    pointer(x), pointer<float>(weight), pointer<float>(layer.weights.bias),
                    stored(layer.weights.norm), layer.rectify, pools, pointer(y)});
  return y;
}

}  // namespace

bool is_stem(const Tensor& images, const ConvLayer& layer) {
  const Tensor& weight = layer.weights.weight;
  const ConvGeometry& g = layer.geometry;
  return execution().fused && images.is_cuda() && has_kernels(images) && !needs_gradient(images) &&
         images.size(1) <= 4 && images.size(2) % 2 == 0 && images.size(3) % 2 == 0 &&
         weight.size(0) % kernels::kLanes == 0 && weight.size(2) == 7 && g.stride == 2 &&
         g.padding == 3 && g.dilation == 1 && g.groups == 1 && !g.transposed;
}

Tensor convolve_stem(const Tensor& images, const ConvLayer& layer, const Tensor& residual) {
  const Tensor x = packed(images);
  const Tensor y = !residual.defined() && suits_kernel(x, layer.weights.weight)
                       ? run_kernel(x, layer, false)
                       : Tensor();
  if (y.defined() && !trains(layer.weights)) return y;

  // For cuDNN, the same sums are a 4 x 4 convolution over cells of 2 x 2 pixels.
  const Tensor cells = empty_map({x.size(0), 16, x.size(2) / 2 + 3, x.size(3) / 2 + 3}, x);
  launch(x.device(), kernels::SpaceToDepth{cells.numel() / kernels::kLanes,
                                           element_of(x),
                                           {extent(x, 2), extent(x, 3), extent(x, 1)},
                                           {extent(cells, 2), extent(cells, 3), 16},
                                           pointer(x),
                                           pointer(cells)});
  ConvLayer on_cells{layer.weights, {}, layer.rectify};
  Tensor& weight = on_cells.weights.weight;
  weight = at::constant_pad_nd(weight, {1, 0, 1, 0, 0, 4 - x.size(1)})
               .reshape({-1, 4, 4, 2, 4, 2})
               .permute({0, 2, 4, 3, 5, 1})
               .reshape({-1, 4, 4, 16})
               .permute({0, 3, 1, 2});
  return y.defined() ? FusedLayer(cells, on_cells).attach({{y}})
                     : fused_convolve(cells, on_cells, residual);
}

Tensor pooled_stem(const Tensor& images, const ConvLayer& layer) {
  if (!is_stem(images, layer) || !layer.rectify || trains(layer.weights) ||
      !suits_kernel(images, layer.weights.weight))
    return {};
  return run_kernel(packed(images), layer, true);
}

}  // namespace maskwright::ops
