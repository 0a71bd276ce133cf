#include <maskwright/models/layers/layer_norm.h>
#include <maskwright/models/layers/standardize.h>

namespace maskwright {

using namespace exporting;

namespace {

struct UseLayerNorm : Op {
  explicit UseLayerNorm(const LayerNorm& owner) : Op(owner), owner(owner) {}

  void prune(Channels& channels) const override {
    channels.pass();
    channels.follow("weight");
    channels.follow("bias");
  }

  Tensor constants(const Constants& /*in*/) const override { return owner.bias; }

  Values to_onnx(const OnnxStep& step) const override {
    const Value x = standardize(step, step.inputs[0].shape, 1, owner.epsilon);
    return {step.op(
        "Add", {step.op("Mul", {x, step.by_channel(owner.weight)}), step.by_channel(owner.bias)})};
  }

  const LayerNorm& owner;
};

}  // namespace

LayerNorm::LayerNorm(int64_t channels, double epsilon)
    : epsilon(epsilon),
      weight(register_parameter("weight", at::ones({channels}))),
      bias(register_parameter("bias", at::zeros({channels}))) {}

Tensor LayerNorm::forward(const Tensor& x) {
  const auto type = x.scalar_type();
  const Tensor y =
      at::layer_norm(x.movedim(1, -1), {x.size(1)}, weight.to(type), bias.to(type), epsilon);
  return recorded(UseLayerNorm(*this), {x}, y.movedim(-1, 1));
}

}  // namespace maskwright
