#include <maskwright/core/ops/maps/backlog.h>
#include <maskwright/core/ops/maps/fused_layer.h>
#include <maskwright/core/ops/maps/library_convolution.h>
#include <maskwright/core/ops/maps/tiled_convolution.h>
#include <maskwright/core/ops/maps/winograd.h>

namespace maskwright::ops {
namespace {

enum Input { kX, kResidual, kWeight, kShift, kScale, kInputs };
enum Saved {
  kSavedX,
  kSavedWeight,
  kSavedMirrored,
  kSavedOutput,
  kSavedSource,
  kSavedRounded,
  kSavedFactors
};

struct BackwardPass {
  ConvWeights weights;
  ConvGeometry geometry;
  bool coarse_residual = false;
  bool tiled = false;
  bool winograd = false;
  bool trails = false;  // The weight's gradient may join the backlog.
  Gates own_gates;
  std::shared_ptr<Gate> input_gate;
  std::array<bool, kInputs> wanted{};
  Tensor weight_gradient, shift_gradient;  // Defined where they are added to in place.

  TensorVector operator()(const TensorVector& saved, const TensorVector& gradients) const {
    const Tensor& x = saved[kSavedX];
    const bool gated = own_gates[0] && own_gates[0]->has_passed(gradients[0]);
    TensorVector results(kInputs);

    Tensor gradient = packed(gradients[0]);
    const int channels = extent(gradient, 1);
    Tensor sums = shift_gradient;  // Undefined again once they are made.
    if (!sums.defined() && (wanted[kShift] || wanted[kScale])) {
      sums = results[kShift] = at::zeros({channels}, x.options().dtype(at::kFloat));
    }
    const auto rectify_and_sum = [&](const Tensor& output, const Tensor& into) {
      launch(x.device(),
             kernels::RectifyGradient{gradient.numel() / channels, channels, element_of(gradient),
                                      pointer(gradient), pointer(output), pointer(into),
                                      pointer<float>(std::exchange(sums, {}))});
    };
    if (saved[kSavedOutput].defined() && !gated) {
      const Tensor rectified = empty_map(gradient.sizes(), gradient);
      rectify_and_sum(saved[kSavedOutput], rectified);
      gradient = rectified;
    }
    if (wanted[kScale] && sums.defined()) rectify_and_sum({}, {});

    Float8 rounded;
    if (saved[kSavedRounded].defined())
      rounded = round_gradient(gradient, saved[kSavedMirrored], std::exchange(sums, {}));

    const auto to_weight = [&] { return plain_gradient(gradient, saved, true); };
    const auto to_the_rest = [&] {
      if (wanted[kResidual])
        results[kResidual] =
            coarse_residual ? coarsened(gradient, std::exchange(sums, {})) : gradient;
      if (sums.defined()) rectify_and_sum({}, {});
      if (wanted[kX])
        results[kX] = input_gradient(gradient, rounded, saved,
                                     gradients.size() > 1 ? gradients[1] : Tensor());
    };
    if (rounded.map.defined()) {
      if (wanted[kWeight])
        add_weight_gradient({.map = saved[kSavedRounded], .factors = saved[kSavedFactors]}, rounded,
                            weights.norm, weight_sum(results));
      to_the_rest();
    } else if (trails) {
      Backlog::current(x.device())
          .add(to_weight, {gradient, x, saved[kSavedWeight]}, weights.norm, weight_gradient);
      to_the_rest();
    } else if (wanted[kWeight] || wanted[kScale]) {
      side_by_side(
          x.device(), [&] { unfold(to_weight(), results); }, to_the_rest);
    } else {
      to_the_rest();
    }
    return results;
  }

  [[nodiscard]] Tensor plain_gradient(const Tensor& gradient, const TensorVector& saved,
                                      bool of_weight) const {
    return winograd ? winograd_gradient(gradient, saved[kSavedX], saved[kSavedWeight], of_weight)
                    : library_gradient(gradient, saved[kSavedX], saved[kSavedWeight], geometry,
                                       of_weight);
  }

  static Tensor coarsened(const Tensor& gradient, const Tensor& sums) {
    Tensor coarse = empty_map(
        {gradient.size(0), gradient.size(1), gradient.size(2) / 2, gradient.size(3) / 2}, gradient);
    launch(coarse.device(),
           kernels::CoarsenGradient{coarse.numel() / coarse.size(1), extent(coarse, 1),
                                    element_of(coarse), extent(coarse, 3), pointer(gradient),
                                    pointer(coarse), pointer<float>(sums)});
    return coarse;
  }

  /// others: what the readers of x's alias sent, if it has one.
  [[nodiscard]] Tensor input_gradient(const Tensor& gradient, const Float8& rounded,
                                      const TensorVector& saved, const Tensor& others) const {
    const Tensor& weight = saved[kSavedWeight];
    const bool owned = own_gates[1] && own_gates[1]->has_passed(others);
    Tensor so_far = packed(others);
    if (!tiled) {
      if (!so_far.defined()) return plain_gradient(gradient, saved, false);
      Backlog::current(gradient.device()).catch_up();
      add_input_gradient(gradient, weight, so_far);
      return so_far;
    }
    const bool in_place = geometry.stride == 2 && weight.size(2) == 1;
    if (in_place && so_far.defined() && !owned) so_far = so_far.clone();
    TiledBackward job{.gradient = gradient,
                      .mirrored = saved[kSavedMirrored],
                      .stride = geometry.stride,
                      .so_far = so_far,
                      .rounded = rounded};
    const bool rectified = input_gate && input_gate->rectified;
    if (rectified && !in_place) {
      job.gate = saved[kSavedSource];
      job.gate_bits = input_gate->bits;
      if (geometry.stride == 1 && job.gate_bits.defined()) job.weigher = input_gate->weigher;
      if (job.weigher.defined())
        job.moments = at::zeros({2, weight.size(1)}, weights.weight.options());
      input_gate->moments = job.moments;
    }
    Tensor sum = tiled_input_gradient(job);
    if (input_gate && rectified == job.gate.defined()) input_gate->passed = sum;
    return sum;
  }

  void unfold(const Tensor& folded, TensorVector& results) const {
    const NormTensors& norm = weights.norm;
    if (wanted[kScale]) {
      results[kScale] = ((folded * weights.weight).sum({1, 2, 3}) - results[kShift] * norm.mean) *
                        (norm.variance + norm.epsilon).rsqrt();
    }
    if (wanted[kWeight]) launch(folded.device(), unfolding(folded, norm, weight_sum(results)));
  }

  [[nodiscard]] Tensor weight_sum(TensorVector& results) const {
    if (weight_gradient.defined()) return weight_gradient;
    return results[kWeight] = empty_map(weights.weight.sizes(), weights.weight).zero_();
  }
};

}  // namespace

bool trains(const ConvWeights& weights) {
  return std::ranges::any_of(
      std::array{weights.weight, weights.bias, weights.norm.weight, weights.norm.bias},
      needs_gradient);
}

FusedLayer::FusedLayer(const Tensor& input, ConvLayer layer, const Tensor& unrounded)
    : x(packed(input)),
      layer_(std::move(layer)),
      source_(unrounded.defined() ? packed(unrounded) : x) {
  const Tensor& weight = layer_.weights.weight;
  const ConvGeometry& geometry = layer_.geometry;
  TORCH_CHECK(weight.scalar_type() == at::kFloat && weight.device() == x.device(), "convolve: got ",
              weight.scalar_type(), " weights on ", weight.device(), ", want fp32 on ", x.device());
  TORCH_CHECK(
      x.size(1) == (geometry.transposed ? weight.size(0) : weight.size(1) * geometry.groups),
      "convolve: got an input ", x.sizes(), " for weights ", weight.sizes());
  if (unrounded.defined()) x = x.detach();
  fp8 = execution().fp8 && suits_fp8(x, layer_);
  tiled_gradient_ = needs_gradient(source_) && can_tile_gradient(x, weight, geometry);
  cast = cast_weights(layer_, x, tiled_gradient_);
}

Float8 FusedLayer::take_rounded_input() const {
  const std::shared_ptr<Gate> gate = fp8 ? gate_of(x) : nullptr;
  if (!gate) return {};
  return {.map = std::exchange(gate->rounded, {}), .factors = std::exchange(gate->factors, {})};
}

bool FusedLayer::wants_bits(const Tensor& residual) const {
  return layer_.rectify && execution().accumulate_in_place &&
         cast.weight.size(0) % kernels::SignBits::kChannels == 0 &&
         (needs_gradient(source_) || needs_gradient(residual) || trains(layer_.weights));
}

Tensor FusedLayer::attach(const Output& output, Tensor* shared) const {
  const ConvWeights& weights = layer_.weights;
  const Tensor& shift = weights.norm.weight.defined() ? weights.norm.bias : weights.bias;
  const TensorVector inputs{source_, output.residual, weights.weight, shift, weights.norm.weight};
  BackwardPass backward{weights, layer_.geometry, output.coarse_residual, tiled_gradient_,
                        suits_winograd(x, cast.weight, layer_.geometry)};
  std::ranges::transform(inputs, backward.wanted.begin(), needs_gradient);

  const Tensor weight_gradient = in_place_gradient(weights.weight);
  if (weight_gradient.defined() && weight_gradient.is_contiguous(at::MemoryFormat::ChannelsLast)) {
    backward.weight_gradient = weight_gradient;
    // Other ranks are sent a gradient as soon as autograd has passed its parameter.
    backward.trails = !backward.wanted[kScale] && !execution().all_reduce;
  }
  if (!backward.wanted[kScale]) backward.shift_gradient = in_place_gradient(shift);

  const bool share = shared != nullptr && backward.wanted[kX] &&
                     (tiled_gradient_ || (cast.weight.size(2) == 1 &&
                                          is_matrix_product(x, cast.weight, layer_.geometry)));
  if (layer_.rectify) backward.own_gates[0] = make_gate(true, output.made.bits);
  if (const Float8& rounded = output.made.output; rounded.map.defined())
    backward.own_gates[0] =
        std::make_shared<Gate>(Gate{.rounded = rounded.map, .factors = rounded.factors});
  if (share) backward.own_gates[1] = make_gate(false);
  if (tiled_gradient_) backward.input_gate = gate_of(source_);

  const TensorVector outputs = differentiable(
      inputs,
      [&](TensorVector& saved) {
        saved = {x,
                 cast.weight,
                 cast.mirrored,
                 layer_.rectify ? output.made.y : Tensor(),
                 backward.input_gate ? source_ : Tensor(),
                 output.made.rounded.map,
                 output.made.rounded.factors};
        return share ? TensorVector{output.made.y, source_} : TensorVector{output.made.y};
      },
      backward, backward.own_gates);
  if (share) *shared = outputs[1];
  return outputs[0];
}

}  // namespace maskwright::ops
