#include <maskwright/core/ops/maps/fused_convolution.h>
#include <maskwright/core/ops/maps/fused_layer.h>
#include <maskwright/core/ops/maps/library_convolution.h>
#include <maskwright/core/ops/maps/resample.h>
#include <maskwright/core/ops/maps/tiled_convolution.h>
#include <maskwright/core/ops/maps/winograd.h>

namespace maskwright::ops {
namespace {

Tensor addend(const Tensor& residual, const Tensor& x) {
  return residual.defined() ? packed(residual, x.scalar_type()) : Tensor();
}

bool is_tiled(const Tensor& x, const ConvLayer& layer) {
  return execution().fused && can_tile(x, layer.weights.weight, layer.geometry);
}

Tensor alone(const Tensor& x, const ConvLayer& layer, const Tensor& residual, Tensor* shared) {
  return convolve(x, layer.weights, layer.geometry, residual,
                  layer.rectify ? Activation::kRelu : Activation::kNone, {shared});
}

TiledForward job_for(const FusedLayer& fused, const ConvLayer& layer, const Tensor& residual) {
  return {.first = {fused.x, fused.cast, layer.geometry.stride},
          .residual = residual,
          .rectify = layer.rectify,
          .fp8 = fused.fp8,
          .bits = fused.wants_bits(residual),
          .input = fused.take_rounded_input()};
}

}  // namespace

Tensor fused_convolve(const Tensor& input, const ConvLayer& layer, const Tensor& residual,
                      const ConvSavings& savings) {
  const FusedLayer fused(input, layer, savings.unrounded);
  const Tensor added = addend(residual, input);
  TiledOutputs made;
  if (is_tiled(input, layer)) {
    TiledForward job = job_for(fused, layer, added);
    job.moments = savings.moments != nullptr;
    // Such a layer is the neck's last, and the RPN reads it.
    job.rounds = job.fp8 && !job.moments && trains(layer.weights) && suits_rounding(input, layer);
    made = tiled_forward(job);
    if (job.moments) *savings.moments = made.moments;
  } else if (suits_winograd(input, fused.cast.weight, layer.geometry)) {
    made.y = winograd_forward(fused.x, fused.cast, added, layer.rectify);
  } else {
    const at::NoGradGuard no_gradient;
    made.y = library_forward(fused.x, fused.cast, layer.geometry, added, layer.rectify);
  }
  return fused.attach({made, added}, savings.shared);
}

JoinedOutputs convolve_joined(const Tensor& x, const ConvLayer& layer, Neighbours around) {
  const bool tiled = is_tiled(x, layer);
  const Tensor& weight = layer.weights.weight;
  if (const ConvLayer* shortcut = around.shortcut) {
    // With a ReLU there is a bias, which the shortcut's is added to.
    const bool joins = tiled && layer.rectify && !(execution().fp8 && suits_fp8(x, layer)) &&
                       is_tiled(around.residual, *shortcut) &&
                       shortcut->weights.weight.size(2) == 1 && !shortcut->rectify;
    if (!joins)
      around.residual =
          alone(around.residual, *std::exchange(around.shortcut, {}), {}, around.shared);
  }
  if (around.coarse_residual && (!tiled || layer.rectify)) {
    around.residual = upsample_nearest(around.residual, 2);
    around.coarse_residual = false;
  }
  if (!tiled) return {alone(x, layer, around.residual, nullptr)};

  const FusedLayer fused(x, layer);
  Tensor added = addend(around.residual, x);
  TiledForward::Product second;
  if (around.shortcut != nullptr) {
    const FusedLayer shortcut(added, *around.shortcut);
    second = {shortcut.x, shortcut.cast, around.shortcut->geometry.stride};
    // Its output never exists, but its node takes the gradient of one.
    const auto side = [&](int dim) { return (added.size(dim) - 1) / second.stride + 1; };
    const Tensor absent =
        at::empty_strided({x.size(0), weight.size(0), side(2), side(3)}, {0, 0, 0, 0}, x.options());
    added = shortcut.attach({{absent}}, around.shared);
  }
  TiledForward job = job_for(fused, layer, added);
  job.second = second;
  if (second.x.defined()) job.residual = Tensor();
  job.coarse_residual = around.coarse_residual;

  const ConvLayer* next = around.follower;
  const bool follows = next != nullptr && can_follow(weight.size(0), *next) && !needs_gradient(x) &&
                       !needs_gradient(added) && !trains(layer.weights);
  if (follows) {
    job.follower = cast_weights(*next, x, false);
    job.rectify_follower = next->rectify;
    job.keeps_output = around.keeps_output || trains(next->weights);
  }
  if (next != nullptr && execution().fp8 && trains(layer.weights) && suits_rounding(x, layer)) {
    const Tensor like_y = at::empty_strided({x.size(0), weight.size(0), x.size(2), x.size(3)},
                                            {0, 0, 0, 0}, x.options());
    job.rounds = suits_fp8(like_y, *next);
    job.keeps_output = around.keeps_output || !job.rounds;
  }
  const TiledOutputs made = tiled_forward(job);
  if (!follows) return {fused.attach({made, added, around.coarse_residual})};
  return {made.y, trains(next->weights) ? FusedLayer(made.y, *next).attach({{made.followed}})
                                        : made.followed};
}

}  // namespace maskwright::ops
