#include <torch/utils.h>

#include <cmath>

#include <maskwright/core/ops/maps/batch_norm.h>
#include <maskwright/models/layers/activation.h>
#include <maskwright/models/layers/conv.h>
#include <maskwright/models/layers/product.h>

namespace maskwright {

using namespace exporting;

namespace {

/// {x} or {x, residual}.
struct Convolve : Product {
  Convolve(const Conv& owner, int64_t width)
      : Product(owner),
        o(owner.options()),
        groups(o.transposed ? o.groups : static_cast<int>(width / owner.weight.size(1))),
        depthwise(o.groups > 1 && o.groups == o.in && o.groups == o.out) {}

  void prune(Channels& channels) const override {
    const auto& swept = (o.transposed ? channels.input_shapes() : channels.output_shapes())[0];
    channels.filters({.groups = groups,
                      .depthwise = depthwise,
                      .transposed = o.transposed,
                      .taps = int64_t{o.kernel} * o.kernel,
                      .uses = swept[0] * swept[2] * swept[3],
                      .phases = o.transposed ? o.stride * o.stride : 1});
    if (channels.input_shapes().size() > 1) channels.tie(channels.output(), channels.input(1));
  }

  Tensor constants(const Constants& in) const override {
    return ops::activate(in.inputs.size() > 1 ? in.filtered + in.inputs[1] : in.filtered,
                         o.activation);
  }

  Values to_onnx(const OnnxStep& step) const override {
    const Attributes attributes{{"kernel_shape", Ints(2, o.kernel)},
                                {"strides", Ints(2, o.stride)},
                                {"pads", Ints(4, o.padding)},
                                {"dilations", Ints(2, o.dilation)},
                                {"group", depthwise ? step.inputs[0].shape[1] : int64_t{groups}}};
    Value y = step.op(o.transposed ? "ConvTranspose" : "Conv",
                      operands(step, step.input(), owner.folded()), attributes);
    if (step.inputs.size() > 1) y = step.op("Add", {y, residual(step)});
    return {activation_to_onnx(step, y, o.activation)};
  }

  int64_t output_dim() const override { return o.transposed ? 1 : 0; }
  bool can_quantize() const override { return !o.transposed || groups == 1; }

  Tensor multiply(const Tensor& x, const Tensor& weight) const override {
    const Tensor y = at::convolution(x, weight, {}, {o.stride, o.stride}, {o.padding, o.padding},
                                     {o.dilation, o.dilation}, o.transposed, {0, 0},
                                     depthwise ? x.size(1) : groups);
    return y.movedim(1, -1).flatten(0, -2);
  }

  ConvOptions o;
  int groups;
  bool depthwise;  // One group for each channel, however many pruning leaves.
};

}  // namespace

Conv::Conv(const ConvOptions& options) : options_(options) {
  const int64_t k = options.kernel;
  if (options.padding < 0) {
    options_.padding = options.transposed ? (options.kernel - options.stride) / 2
                                          : options.dilation * (options.kernel - 1) / 2;
  }
  const int64_t rows = options.transposed ? options.in : options.out;
  const int64_t columns = (options.transposed ? options.out : options.in) / options.groups;
  const int64_t fan_out = options.out / options.groups * k * k;
  weight = register_parameter("weight", fresh_weight({rows, columns, k, k}, [&](Tensor& values) {
                                values.normal_(0, std::sqrt(2.0 / static_cast<double>(fan_out)));
                              }));
  if (options.norm) {
    norm = register_module("norm", std::make_shared<BatchNorm>(options.out, options.norm_options));
  } else {
    bias = register_parameter("bias", at::zeros({options.out}));
  }
}

Tensor Conv::forward(const Tensor& x, const Tensor& residual, const Tensor& valid) {
  Tensor y = compute(x, options_.padding, residual, valid);
  if (!is_recording()) return y;
  return recorded(Convolve(*this, x.size(1)),
                  residual.defined() ? std::vector{x, residual} : std::vector{x}, y);
}

Tensor Conv::forward_beside_shortcut(Tensor& x) {
  if (is_recording() || (input_range.defined() && !is_training())) return forward(x);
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
  ops::ConvSavings savings{shared, input_range.defined() && is_training() ? x : Tensor()};
  if (norm && norm->uses_batch_statistics()) {
    Tensor moments;
    if (ops::wants_moments(valid)) savings.moments = &moments;
    const Tensor y = ops::convolve(input, {kernel}, geometry, {}, Activation::kNone, savings);
    return ops::batch_norm(y, norm->tensors(), norm->options.momentum, residual, o.activation,
                           valid, moments);
  }
  return ops::convolve(input, {kernel, bias, norm ? norm->tensors() : ops::NormTensors{}}, geometry,
                       residual, o.activation, savings);
}

FoldedWeights Conv::folded() const {
  if (!norm) return Layer::folded();
  const torch::NoGradGuard no_gradient;
  const ops::ConvWeights plain = ops::fold({weight, {}, norm->tensors()}, options_.transposed);
  return {plain.weight, plain.bias};
}

}  // namespace maskwright
