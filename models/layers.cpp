#include <torch/utils.h>

#include <cmath>

#include <maskwright/core/ops/maps/batch_norm.h>
#include <maskwright/core/ops/maps/convolution.h>
#include <maskwright/models/layers.h>
#include <maskwright/models/recorder.h>

namespace maskwright {
namespace {

constexpr double kInt8Steps = 127;
constexpr double kRangeMomentum = 0.01;

// Rounds to INT8 steps of `range`; the gradient passes as if it had not.
Tensor round_to_int8(const Tensor& x, const Tensor& range) {
  const Tensor step = range.clamp_min(1e-12) / kInt8Steps;
  const Tensor scaled = (x.to(at::kFloat) / step).clamp(-kInt8Steps - 1, kInt8Steps);
  return ((scaled + (scaled.round() - scaled).detach()) * step).to(x.scalar_type());
}

Tensor fresh_weight(at::IntArrayRef sizes) {
  return at::empty(
      sizes, at::kFloat,
      sizes.size() == 4 ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous);
}

}  // namespace

BatchNorm::BatchNorm(int64_t channels, const NormOptions& options)
    : options(options),
      weight(register_parameter("weight", at::ones({channels}))),
      bias(register_parameter("bias", at::zeros({channels}))),
      running_mean(register_buffer("running_mean", at::zeros({channels}))),
      running_var(register_buffer("running_var", at::ones({channels}))) {}

Tensor BatchNorm::forward(const Tensor& x, Activation activation) {
  Tensor y = uses_batch_statistics()
                 ? ops::batch_norm(x, tensors(), options.momentum, {}, activation)
                 : ops::activate(at::batch_norm(x, weight, bias, running_mean, running_var,
                                                /*training=*/false, 0, options.epsilon,
                                                /*cudnn_enabled=*/true),
                                 activation);
  record_node(op::BatchNorm{recorded_name(*this), activation}, {x}, {y});
  return y;
}

void BatchNorm::freeze(bool train_affine) {
  frozen_ = true;
  weight.set_requires_grad(train_affine);
  bias.set_requires_grad(train_affine);
}

FoldedWeights BatchNorm::folded() const {
  const torch::NoGradGuard no_gradient;
  const Tensor scale = weight * (running_var + options.epsilon).rsqrt();
  return {scale, bias - running_mean * scale};
}

ops::NormTensors BatchNorm::tensors() const {
  return {weight, bias, running_mean, running_var, options.epsilon};
}

FoldedWeights Layer::folded() const { return {weight.detach(), bias.detach()}; }

void Layer::enable_qat() {
  if (!input_range.defined())
    input_range = register_buffer("input_range", at::zeros({}, weight.options()));
}

Tensor Layer::rounded_input(const Tensor& x) {
  if (!input_range.defined()) return x;
  if (is_training()) {
    const torch::NoGradGuard no_gradient;
    const Tensor largest = x.abs().amax().to(at::kFloat);
    // The range jumps up and sinks slowly, so that a layer that sees several maps fits them all.
    input_range.copy_(at::maximum(largest, at::lerp(input_range, largest, kRangeMomentum)));
  }
  return at::where(input_range > 0, round_to_int8(x, input_range), x);
}

// Each output has its own range, so BatchNorm's factor can be folded in before or after rounding.
Tensor Layer::rounded_weight(int64_t output_dim) const {
  if (!input_range.defined()) return weight;
  std::vector<int64_t> others;
  for (int64_t dim = 0; dim < weight.dim(); ++dim) {
    if (dim != output_dim) others.push_back(dim);
  }
  return round_to_int8(weight, weight.detach().abs().amax(others, /*keepdim=*/true));
}

Conv::Conv(const ConvOptions& options) : options_(options) {
  const int64_t k = options.kernel;
  if (options.padding < 0) {
    options_.padding = options.transposed ? (options.kernel - options.stride) / 2
                                          : options.dilation * (options.kernel - 1) / 2;
  }
  const int64_t rows = options.transposed ? options.in : options.out;
  const int64_t columns = (options.transposed ? options.out : options.in) / options.groups;
  const int64_t fan_out = options.out / options.groups * k * k;
  weight =
      register_parameter("weight", fresh_weight({rows, columns, k, k})
                                       .normal_(0, std::sqrt(2.0 / static_cast<double>(fan_out))));
  if (options.norm) {
    norm = register_module("norm", std::make_shared<BatchNorm>(options.out, options.norm_options));
  } else {
    bias = register_parameter("bias", at::zeros({options.out}));
  }
}

Tensor Conv::forward(const Tensor& x, const Tensor& residual, const Tensor& valid) {
  Tensor y = compute(x, options_.padding, residual, valid);
  if (is_recording()) {
    const ConvOptions& o = options_;
    const auto groups = static_cast<int>(o.transposed ? o.groups : x.size(1) / weight.size(1));
    const bool depthwise = o.groups > 1 && o.groups == o.in && o.groups == o.out;
    record_node(op::Conv{recorded_name(*this), o.kernel, o.stride, o.padding, o.dilation, groups,
                         depthwise, o.transposed, o.activation},
                residual.defined() ? std::vector{x, residual} : std::vector{x}, {y});
  }
  return y;
}

Tensor Conv::forward_beside_shortcut(Tensor& x) {
  if (is_recording() || input_range.defined()) return forward(x);
  return compute(x, options_.padding, {}, {}, &x);
}

Tensor Conv::forward_windows(const Tensor& windows) { return compute(windows, 0, {}, {}); }

Tensor Conv::compute(const Tensor& x, int padding, const Tensor& residual, const Tensor& valid,
                     Tensor* shared) {
  const ConvOptions& o = options_;
  const int groups =
      o.transposed || o.groups == 1 ? o.groups : static_cast<int>(x.size(1) / weight.size(1));
  const ops::ConvGeometry geometry{o.stride, padding, o.dilation, groups, o.transposed};
  const Tensor input = rounded_input(x);
  const Tensor kernel = rounded_weight(o.transposed ? 1 : 0);
  if (norm && norm->uses_batch_statistics()) {
    return ops::batch_norm(ops::convolve(input, {kernel}, geometry, {}, Activation::kNone, shared),
                           norm->tensors(), norm->options.momentum, residual, o.activation, valid);
  }
  return ops::convolve(input, {kernel, bias, norm ? norm->tensors() : ops::NormTensors{}}, geometry,
                       residual, o.activation, shared);
}

FoldedWeights Conv::folded() const {
  if (!norm) return Layer::folded();
  const torch::NoGradGuard no_gradient;
  const ops::ConvWeights plain = ops::fold({weight, {}, norm->tensors()}, options_.transposed);
  return {plain.weight, plain.bias};
}

Linear::Linear(const LinearOptions& options) : activation_(options.activation) {
  const int64_t side = options.side;
  const Tensor fresh = side > 0 ? fresh_weight({options.out, options.in, side, side})
                                : fresh_weight({options.out, options.in});
  const double bound =
      std::sqrt(3.0 * static_cast<double>(options.out) / static_cast<double>(fresh.numel()));
  weight = register_parameter("weight", fresh.uniform_(-bound, bound));
  bias = register_parameter("bias", at::zeros({options.out}));
}

Tensor Linear::forward(const Tensor& x) {
  const auto as_map = [](const Tensor& t) {
    return t.dim() == 4 ? t : t.reshape({t.size(0), -1, 1, 1});
  };
  const Tensor kernel = as_map(rounded_weight(0));
  const Tensor input = as_map(rounded_input(x));
  TORCH_CHECK(input.sizes().slice(1) == kernel.sizes().slice(1), "Linear: got an input ", x.sizes(),
              " for weights ", weight.sizes());
  Tensor y = ops::convolve(input, {kernel, bias}, {}, {}, activation_).flatten(1);
  record_node(op::Linear{recorded_name(*this), activation_}, {x}, {y});
  return y;
}

}  // namespace maskwright
