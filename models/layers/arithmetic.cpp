#include <maskwright/models/blocks.h>
#include <maskwright/models/op.h>

namespace maskwright {

using namespace exporting;

namespace {

void combine(Channels& channels) {
  const Ties& a = channels.input(0);
  const Ties& b = channels.input(1);
  // A single channel that is spread over all the others must stay.
  if (a.size() == b.size()) {
    channels.tie(a, b);
  } else {
    channels.pin(a.size() < b.size() ? a : b);
  }
  channels.output() = a.size() < b.size() ? b : a;
}

struct Add : Op {
  void prune(Channels& channels) const override { combine(channels); }
  Tensor constants(const Constants& in) const override { return in.inputs[0] + in.inputs[1]; }
  Values to_onnx(const OnnxStep& step) const override {
    return {step.op("Add", {step.input(0), step.input(1)})};
  }
};

/// The second input may be [N, C, 1, 1].
struct Multiply : Op {
  void prune(Channels& channels) const override {
    combine(channels);
    channels.gate(1);
  }
  Tensor constants(const Constants& in) const override { return in.inputs[0] * in.inputs[1]; }
  Values to_onnx(const OnnxStep& step) const override {
    return {step.op("Mul", {step.input(0), step.input(1)})};
  }
};

}  // namespace

Tensor blocks::add(const Tensor& a, const Tensor& b) { return recorded(Add(), {a, b}, a + b); }

Tensor blocks::multiply(const Tensor& x, const Tensor& factor) {
  return recorded(Multiply(), {x, factor}, x * factor);
}

}  // namespace maskwright
