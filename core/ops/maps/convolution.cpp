#include <maskwright/core/ops/launch.h>
#include <maskwright/core/ops/maps/convolution.h>
#include <maskwright/core/ops/maps/fused_convolution.h>
#include <maskwright/core/ops/maps/stem.h>

namespace maskwright::ops {
namespace {

Tensor plain_convolve(const Tensor& x, const ConvWeights& weights, const ConvGeometry& g,
                      const Tensor& residual) {
  const auto type = x.scalar_type();
  const Tensor bias = weights.bias.defined() ? weights.bias.to(type) : Tensor();
  const bool whole_input = !g.transposed && g.padding == 0 && g.groups == 1 &&
                           x.sizes().slice(2) == weights.weight.sizes().slice(2);
  Tensor y = whole_input
                 ? at::linear(x.permute({0, 2, 3, 1}).flatten(1),
                              weights.weight.to(type).permute({0, 2, 3, 1}).flatten(1), bias)
                       .view({x.size(0), -1, 1, 1})
                 : at::convolution(x, weights.weight.to(type), bias, {g.stride, g.stride},
                                   {g.padding, g.padding}, {g.dilation, g.dilation}, g.transposed,
                                   {0, 0}, g.groups);
  if (const NormTensors& norm = weights.norm; norm.weight.defined()) {
    y = at::batch_norm(y, norm.weight, norm.bias, norm.mean, norm.variance, /*training=*/false, 0,
                       norm.epsilon, /*cudnn_enabled=*/true);
  }
  return residual.defined() ? y + residual : y;
}

}  // namespace

ConvWeights fold(const ConvWeights& weights, bool transposed) {
  const NormTensors& norm = weights.norm;
  if (!norm.weight.defined()) return weights;
  const Tensor scale = norm.weight * (norm.variance + norm.epsilon).rsqrt();
  // A transposed weight is [groups * inputs of a group, outputs of a group, k, k].
  const Tensor& weight = weights.weight;
  const int64_t groups = transposed ? scale.size(0) / weight.size(1) : 1;
  Tensor factors = transposed ? scale.view({groups, -1, 1, 1}) : scale.view({-1, 1, 1, 1});
  if (groups > 1) factors = factors.repeat_interleave(weight.size(0) / groups, 0);
  return {weight * factors, norm.bias - norm.mean * scale};
}

Tensor activate(const Tensor& x, Activation activation) {
  switch (activation) {
    case Activation::kRelu:
      return at::relu(x);
    case Activation::kSilu:
      return at::silu(x);
    case Activation::kSigmoid:
      return at::sigmoid(x);
    case Activation::kGelu:
      return at::gelu(x);
    case Activation::kNone:
      break;
  }
  return x;
}

Tensor convolve(const Tensor& x, const ConvWeights& weights, const ConvGeometry& geometry,
                const Tensor& residual, Activation activation, const ConvSavings& savings) {
  const Tensor& weight = weights.weight;
  const bool rectify = activation == Activation::kRelu;
  const Activation rest = rectify ? Activation::kNone : activation;
  ConvLayer layer{weights, geometry, rectify};
  if (is_stem(x, layer)) return activate(convolve_stem(x, layer, residual), rest);
  if (can_fuse(x) && (!geometry.transposed || geometry.groups == 1) &&
      weight.size(0) % kernels::kLanes == 0 && weight.size(1) % kernels::kLanes == 0) {
    if (geometry.transposed) layer.weights = fold(weights, true);
    return activate(fused_convolve(x, layer, residual, savings), rest);
  }
  return activate(plain_convolve(x, weights, geometry, residual), activation);
}

}  // namespace maskwright::ops
