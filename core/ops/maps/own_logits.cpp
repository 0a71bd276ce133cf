#include <maskwright/core/ops/differentiable.h>
#include <maskwright/core/ops/kernels/hopper/convolution.h>
#include <maskwright/core/ops/kernels/own_logits.h>
#include <maskwright/core/ops/maps/fused_layer.h>
#include <maskwright/core/ops/maps/own_logits.h>

namespace maskwright::ops {

// The deconvolution is a 1 x 1 convolution to the four pixels that each pixel becomes. So only the
// logits are put in their places, never the features.
Tensor own_logits(const Tensor& input, const ConvWeights& upsample, const ConvWeights& last,
                  const Tensor& labels) {
  const Tensor& weight = last.weight;
  const Tensor& bias = last.bias;
  TORCH_CHECK(upsample.weight.size(1) == weight.size(1) && weight.size(1) % kernels::kLanes == 0 &&
                  input.size(2) == input.size(3) && labels.numel() == input.size(0),
              "own_logits: got ", input.sizes(), " for weights ", weight.sizes(), " and ",
              labels.numel(), " labels");
  // The bias gets its gradient from the node below, which has the values in hand.
  const ConvWeights to_quarters = derived_weights(upsample.weight, [&] {
    return ConvWeights{
        upsample.weight.permute({2, 3, 1, 0}).reshape({4 * weight.size(1), -1, 1, 1}),
        upsample.bias.detach().repeat(4)};
  });
  const int side = extent(input, 2);
  const int width = extent(weight, 1);
  const Tensor last_weight = packed(weight);
  const Tensor own_labels = packed(labels);
  const Tensor logits =
      at::empty({input.size(0), 2 * input.size(2), 2 * input.size(2)}, weight.options());
  const int parts = input.is_cuda() ? kernels::OwnLogits::kGpuParts : 1;
  kernels::OwnLogits kernel{logits.numel() * parts,
                            element_of(input),
                            parts,
                            side,
                            width,
                            nullptr,
                            pointer<int64_t>(own_labels),
                            pointer<float>(last_weight),
                            pointer<float>(bias),
                            pointer<float>(logits)};
  Tensor x;
  if (width == kernels::TiledConvolution::Follower::kInputs &&
      can_tile(input, to_quarters.weight, {})) {
    const FusedLayer fused(input, {to_quarters, {}, true});
    x = fused.attach({tiled_forward({.first = {fused.x, fused.cast},
                                     .rectify = true,
                                     .own = kernel,
                                     .keeps_output = at::GradMode::is_enabled()})});
  } else {
    x = packed(convolve(input, to_quarters, {}, {}, Activation::kRelu));
    kernel.features = pointer(x);
    launch(x.device(), kernel);
  }

  const auto forward = [&](TensorVector& saved) {
    saved = {x, last_weight, own_labels};
    return TensorVector{logits};
  };
  const auto backward = [side, width, gate = gate_of(x)](const TensorVector& saved,
                                                         const TensorVector& gradients) {
    const Tensor& features = saved[0];
    const Tensor& all = saved[1];
    const Tensor& classes = saved[2];
    const Tensor gradient = packed(gradients[0]);
    const Tensor to_features = empty_map(features.sizes(), features);
    const Tensor by_roi = at::zeros({2, features.size(0), width, 1, 1}, all.options());
    launch(features.device(),
           kernels::OwnLogitsBackward{
               int64_t{4} * side * side, static_cast<int>(by_roi.numel() / 2), element_of(features),
               side, width, pointer(features), pointer<int64_t>(classes), pointer<float>(all),
               pointer<float>(gradient), pointer(to_features), pointer<float>(by_roi)});
    if (gate) gate->passed = to_features;
    return TensorVector{
        to_features, at::zeros_like(all).index_add_(0, classes, by_roi[0]),
        at::zeros({all.size(0)}, all.options()).index_add_(0, classes, gradient.sum({1, 2})),
        by_roi[1].sum(0).flatten()};
  };
  return differentiable({x, weight, bias, upsample.bias}, forward, backward)[0];
}

}  // namespace maskwright::ops
