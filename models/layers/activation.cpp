#include <cmath>

#include <maskwright/core/ops/maps/convolution.h>
#include <maskwright/models/blocks.h>
#include <maskwright/models/layers/activation.h>

namespace maskwright {

using namespace exporting;

namespace {

struct Activate : Op {
  explicit Activate(Activation activation) : activation(activation) {}

  void prune(Channels& channels) const override { channels.pass(); }
  Tensor constants(const Constants& in) const override {
    return ops::activate(in.inputs[0], activation);
  }
  Values to_onnx(const OnnxStep& step) const override {
    return {activation_to_onnx(step, step.input(), activation)};
  }

  Activation activation;
};

}  // namespace

Value activation_to_onnx(const OnnxStep& step, const Value& x, Activation activation) {
  switch (activation) {
    case Activation::kRelu:
      return step.op("Relu", {x});
    case Activation::kSigmoid:
      return step.op("Sigmoid", {x});
    case Activation::kSilu:
      return step.op("Mul", {x, step.op("Sigmoid", {x})});
    case Activation::kGelu: {  // In the pattern that runtimes fuse.
      const Value error = step.op("Erf", {step.op("Div", {x, step.number(M_SQRT2)})});
      return step.op(
          "Mul", {step.op("Mul", {x, step.op("Add", {error, step.number(1)})}), step.number(0.5)});
    }
    case Activation::kNone:
      break;
  }
  return x;
}

Tensor blocks::activate(const Tensor& x, Activation activation) {
  if (activation == Activation::kNone) return x;
  return recorded(Activate(activation), {x}, ops::activate(x, activation));
}

}  // namespace maskwright
