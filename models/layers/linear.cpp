#include <cmath>
#include <numeric>

#include <maskwright/core/ops/maps/convolution.h>
#include <maskwright/models/layers/activation.h>
#include <maskwright/models/layers/linear.h>
#include <maskwright/models/layers/product.h>

namespace maskwright {

using namespace exporting;

namespace {

/// [R, C] or [R, C, H, W] to [R, outputs].
struct Project : Product {
  Project(const Linear& owner, Activation activation) : Product(owner), activation(activation) {}

  void prune(Channels& channels) const override {
    const auto& shape = channels.input_shapes()[0];
    channels.filters(
        {.taps = std::accumulate(shape.begin() + 2, shape.end(), int64_t{1}, std::multiplies<>()),
         .uses = shape[0]});
  }

  Tensor constants(const Constants& in) const override {
    return ops::activate(in.filtered, activation);
  }

  Values to_onnx(const OnnxStep& step) const override {
    FoldedWeights weights = owner.folded();
    weights.weight = weights.weight.flatten(1);
    const Ints& shape = step.inputs[0].shape;
    const Value x = shape.size() == 2
                        ? step.input()
                        : step.graph.reshape(step.input(), {shape[0], weights.weight.size(1)});
    const Value y = step.op("Gemm", operands(step, x, weights), {{"transB", int64_t{1}}});
    return {activation_to_onnx(step, y, activation)};
  }

  Tensor multiply(const Tensor& x, const Tensor& weight) const override {
    return at::linear(x.flatten(1), weight.flatten(1));
  }

  Activation activation;
};

}  // namespace

Linear::Linear(const LinearOptions& options) : activation_(options.activation) {
  const int64_t side = options.side;
  const double bound =
      std::sqrt(3.0 / static_cast<double>(options.in * std::max<int64_t>(side * side, 1)));
  const auto draw = [&](Tensor& values) { values.uniform_(-bound, bound); };
  weight = register_parameter("weight",
                              side > 0 ? fresh_weight({options.out, options.in, side, side}, draw)
                                       : fresh_weight({options.out, options.in}, draw));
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
  return recorded(Project(*this, activation_), {x},
                  ops::convolve(input, {kernel, bias}, {}, {}, activation_).flatten(1));
}

}  // namespace maskwright
