
#include <maskwright/core/ops/differentiable.h>
#include <maskwright/core/ops/graph/streams.h>
#include <maskwright/core/ops/kernels/convolution.h>
#include <maskwright/core/ops/launch.h>
#include <maskwright/core/ops/maps/cudnn_fusion.h>
#include <maskwright/core/ops/maps/fused_convolution.h>
#include <maskwright/core/ops/maps/tiled_convolution.h>

namespace maskwright::ops {
namespace {

using kernels::kLanes;

thread_local FoldCache* fold_cache = nullptr;

kernels::StoredNorm stored(const NormTensors& norm) {
  return {pointer<float>(norm.weight), pointer<float>(norm.bias), pointer<float>(norm.mean),
          pointer<float>(norm.variance), static_cast<float>(norm.epsilon)};
}

int items_per_output(const Tensor& weight) {
  return static_cast<int>(weight.numel() / weight.size(0) / kLanes);
}

// In x's type. A fused call to cuDNN needs a bias even where the layer has none.
ConvWeights fold_and_cast(const ConvWeights& weights, bool transposed, bool need_bias,
                          const Tensor& x) {
  const Tensor weight = packed(weights.weight);
  const int outputs = extent(weight, transposed ? 1 : 0);
  ConvWeights cast{empty_map(weight.sizes(), x)};
  if (need_bias || weights.bias.defined() || weights.norm.weight.defined()) {
    cast.bias = at::empty({outputs}, x.options());
  }
  launch(x.device(),
         kernels::FoldWeights{weight.numel() / kLanes, element_of(x), items_per_output(weight),
                              outputs, pointer<float>(weight), pointer<float>(weights.bias),
                              stored(weights.norm), pointer(cast.weight), pointer(cast.bias)});
  return cast;
}

// A 1 x 1 convolution, or one whose kernel covers its input, is a matrix product of these.
Tensor as_matrix(const Tensor& map, int64_t columns) {
  return map.permute({0, 2, 3, 1}).view({-1, columns});
}

bool covers_input(const Tensor& x, const Tensor& weight) {
  return x.sizes().slice(2) == weight.sizes().slice(2);
}

bool is_matrix_product(const Tensor& x, const Tensor& weight, const ConvGeometry& g) {
  if (g.transposed || g.groups != 1 || g.padding != 0 || g.dilation != 1) return false;
  return covers_input(x, weight) || (weight.size(2) == 1 && g.stride == 1);
}

Tensor multiply(const Tensor& x, const ConvWeights& cast, bool rectify) {
  const Tensor& weight = cast.weight;
  Tensor y = empty_map(
      {x.size(0), weight.size(0), x.size(2) - weight.size(2) + 1, x.size(3) - weight.size(3) + 1},
      x);
  const int64_t depth = weight.numel() / weight.size(0);
  const Tensor left = as_matrix(x, depth);
  const Tensor right = as_matrix(weight, depth).t();
  Tensor product = as_matrix(y, y.size(1));
  if (rectify) {
    at::_addmm_activation_out(product, cast.bias, left, right);
  } else if (cast.bias.defined()) {
    at::addmm_out(product, cast.bias, left, right);
  } else {
    at::mm_out(product, left, right);
  }
  return y;
}

Tensor forward(const Tensor& x, const ConvWeights& cast, const ConvGeometry& g,
               const Tensor& residual, bool rectify) {
  const bool matrix = is_matrix_product(x, cast.weight, g);
  if (matrix && !residual.defined()) return multiply(x, cast, rectify);
  if (Tensor y = rectify ? cudnn_rectified(x, cast, g, residual) : Tensor(); y.defined()) return y;

  Tensor y =
      matrix
          ? multiply(x, {cast.weight}, false)
          : packed(at::convolution(x, cast.weight, {}, {g.stride, g.stride}, {g.padding, g.padding},
                                   {g.dilation, g.dilation}, g.transposed, {0, 0}, g.groups));
  if (residual.defined()) {
    TORCH_CHECK(residual.sizes() == y.sizes(), "convolve: got a residual ", residual.sizes(),
                ", want ", y.sizes());
  }
  if (cast.bias.defined() || residual.defined() || rectify) {
    launch(x.device(),
           kernels::FinishConvolution{y.numel() / kLanes, element_of(y), extent(y, 1),
                                      pointer(cast.bias), pointer(residual), rectify, pointer(y)});
  }
  return y;
}

/// The gradient of x or of the cast weight.
Tensor product_gradient(const Tensor& gradient, const Tensor& x, const Tensor& weight,
                        const ConvGeometry& g, bool of_weight) {
  if (is_matrix_product(x, weight, g)) {
    const int64_t depth = weight.numel() / weight.size(0);
    const Tensor rows = as_matrix(gradient, weight.size(0));
    Tensor result = empty_map(of_weight ? weight.sizes() : x.sizes(), x);
    Tensor product = as_matrix(result, depth);
    at::mm_out(product, of_weight ? rows.t() : rows, as_matrix(of_weight ? x : weight, depth));
    return result;
  }
  const auto [to_x, to_weight, unused] = at::convolution_backward(
      gradient, x, weight, std::nullopt, {g.stride, g.stride}, {g.padding, g.padding},
      {g.dilation, g.dilation}, g.transposed, {0, 0}, g.groups, {!of_weight, of_weight, false});
  return packed(of_weight ? to_weight : to_x);
}

enum Input { kX, kResidual, kWeight, kShift, kScale, kInputs };

struct BackwardPass {
  ConvWeights weights;
  ConvGeometry geometry;
  std::array<bool, kInputs> wanted;
  Tensor weight_gradient, shift_gradient;  // Defined where they are added to in place.
  std::shared_ptr<Gate> own_gate, input_gate;
  bool tiled = false;
  bool fp8 = false;

  TensorVector operator()(const TensorVector& saved, const TensorVector& gradients) const {
    const Tensor& x = saved[0];
    const Tensor& cast_weight = saved[1];
    const bool gated = own_gate && std::exchange(own_gate->passed, {}).is_same(gradients[0]);
    const Tensor rectified_output = gated ? Tensor() : saved[2];
    TensorVector results(kInputs);

    Tensor gradient = packed(gradients[0]);
    const int channels = extent(gradient, 1);
    Tensor sums = shift_gradient;
    if (!sums.defined() && (wanted[kShift] || wanted[kScale])) {
      sums = results[kShift] = at::zeros({channels}, x.options().dtype(at::kFloat));
    }
    const auto rectify_and_sum = [&](const Tensor& into) {
      launch(x.device(),
             kernels::RectifyGradient{gradient.numel() / channels, channels, element_of(gradient),
                                      pointer(gradient), pointer(rectified_output), pointer(into),
                                      pointer<float>(sums)});
    };
    if (rectified_output.defined()) {
      const Tensor rectified = empty_map(gradient.sizes(), gradient);
      rectify_and_sum(rectified);
      gradient = rectified;
    }
    results[kResidual] = gradient;

    side_by_side(
        x.device(),
        [&] {
          if (!rectified_output.defined() && sums.defined()) rectify_and_sum({});
          if (wanted[kWeight] || wanted[kScale]) {
            unfold(product_gradient(gradient, x, cast_weight, geometry, true), results);
          }
        },
        [&] {
          if (!wanted[kX]) return;
          results[kX] = input_gradient(gradient, x, cast_weight,
                                       gradients.size() > 1 ? packed(gradients[1]) : Tensor());
        });
    return results;
  }

  /// so_far: what x's other reader sent, which the product itself adds to.
  Tensor input_gradient(const Tensor& gradient, const Tensor& x, const Tensor& cast_weight,
                        const Tensor& so_far) const {
    if (tiled) {
      Tensor sum =
          tiled_input_gradient(gradient, cast_weight, so_far, input_gate ? x : Tensor(), fp8);
      if (input_gate) input_gate->passed = sum;
      return sum;
    }
    if (!so_far.defined()) return product_gradient(gradient, x, cast_weight, geometry, false);
    as_matrix(so_far, x.size(1))
        .addmm_(as_matrix(gradient, gradient.size(1)), as_matrix(cast_weight, x.size(1)));
    return so_far;
  }

  void unfold(const Tensor& folded, TensorVector& results) const {
    const NormTensors& norm = weights.norm;
    if (wanted[kScale]) {
      results[kScale] = ((folded * weights.weight).sum({1, 2, 3}) - results[kShift] * norm.mean) *
                        (norm.variance + norm.epsilon).rsqrt();
    }
    if (!wanted[kWeight]) return;
    Tensor sum = weight_gradient;
    if (!sum.defined()) sum = results[kWeight] = empty_map(folded.sizes(), weights.weight).zero_();
    launch(folded.device(), kernels::UnfoldGradient{folded.numel() / kLanes, element_of(folded),
                                                    items_per_output(folded), pointer(folded),
                                                    stored(norm), pointer<float>(sum)});
  }
};

}  // namespace

FoldCache::FoldCache(const std::vector<Tensor>& parameters) {
  for (const Tensor& parameter : parameters) folded_[parameter.unsafeGetTensorImpl()] = {};
}

ConvWeights* FoldCache::find(const Tensor& weight) {
  const auto found = folded_.find(weight.unsafeGetTensorImpl());
  return found == folded_.end() ? nullptr : &found->second;
}

FoldCache::Scope::Scope(FoldCache& cache) : outer_(std::exchange(fold_cache, &cache)) {}
FoldCache::Scope::~Scope() { fold_cache = outer_; }

Tensor fused_convolve(const Tensor& input, const ConvWeights& weights, const ConvGeometry& geometry,
                      const Tensor& residual, bool rectify, Tensor* shared) {
  TORCH_CHECK(
      weights.weight.scalar_type() == at::kFloat && weights.weight.device() == input.device(),
      "convolve: got ", weights.weight.scalar_type(), " weights on ", weights.weight.device(),
      ", want fp32 on ", input.device());
  TORCH_CHECK(input.size(1) == (geometry.transposed ? weights.weight.size(0)
                                                    : weights.weight.size(1) * geometry.groups),
              "convolve: got an input ", input.sizes(), " for weights ", weights.weight.sizes());
  const Tensor x = packed(input);
  const Tensor added = residual.defined() ? packed(residual, x.scalar_type()) : Tensor();
  const Tensor& shift = weights.norm.weight.defined() ? weights.norm.bias : weights.bias;
  const TensorVector inputs{x, added, weights.weight, shift, weights.norm.weight};

  BackwardPass backward{weights, geometry};
  std::transform(inputs.begin(), inputs.end(), backward.wanted.begin(), needs_gradient);
  const Tensor weight_gradient = in_place_gradient(weights.weight);
  if (weight_gradient.defined() && weight_gradient.is_contiguous(at::MemoryFormat::ChannelsLast)) {
    backward.weight_gradient = weight_gradient;
  }
  if (!backward.wanted[kScale]) backward.shift_gradient = in_place_gradient(shift);

  const bool tiles = can_tile(x, weights.weight, geometry);
  const bool wide = weights.weight.size(2) == 3;
  backward.fp8 =
      tiles && execution().fp8 && !weights.norm.weight.defined() && suits_fp8(x, weights.weight);
  // Only a trainer's own pass: a program could ask for the gradient of a ReLU's output.
  if (execution().accumulate_in_place) {
    if (rectify) backward.own_gate = std::make_shared<Gate>();
    backward.input_gate = gate_of(x);
  }
  backward.tiled = tiles;
  // Forward, cuDNN and cuBLAS are as fast or faster wherever they need no second pass.
  const bool tiled = tiles && (backward.fp8 || (wide ? !rectify : added.defined()));

  const auto cast_weights = [&] {
    ConvWeights* cached = fold_cache != nullptr ? fold_cache->find(weights.weight) : nullptr;
    ConvWeights fresh;
    ConvWeights& cast = cached != nullptr ? *cached : fresh;
    if (!cast.weight.defined()) cast = fold_and_cast(weights, geometry.transposed, rectify, x);
    return cast;
  };
  const bool share = shared != nullptr && backward.wanted[kX] && weights.weight.size(2) == 1 &&
                     is_matrix_product(x, weights.weight, geometry);
  const TensorVector outputs = differentiable(
      inputs,
      [&](TensorVector& saved) {
        const ConvWeights cast = cast_weights();
        const Tensor y = tiled ? tiled_forward(x, cast, added, rectify, backward.fp8)
                               : forward(x, cast, geometry, added, rectify);
        saved = {x, cast.weight, rectify ? y : Tensor()};
        return share ? TensorVector{y, x} : TensorVector{y};
      },
      backward, backward.own_gate);
  if (share) *shared = outputs[1];
  return outputs[0];
}

}  // namespace maskwright::ops
