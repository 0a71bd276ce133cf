#include <maskwright/core/ops/maps/convolution.h>
#include <maskwright/models/blocks.h>
#include <maskwright/models/layers/layer_scale.h>
#include <maskwright/models/op.h>

namespace maskwright {
namespace {

struct ScaleChannels : Op {
  explicit ScaleChannels(const LayerScale& owner) : Op(owner), gamma(owner.gamma) {}

  void prune(Channels& channels) const override {
    channels.pass();
    channels.follow("gamma");
  }
  Tensor constants(const Constants& in) const override { return in.inputs[0] * gamma; }
  Tensor scale(const Tensor& later) const override {
    return later.defined() ? later * gamma : gamma;
  }
  exporting::Values to_onnx(const OnnxStep& step) const override {
    return {step.op("Mul", {step.input(), step.by_channel(gamma)})};
  }

  Tensor gamma;
};

}  // namespace

LayerScale::LayerScale(int64_t channels, double start)
    : gamma(register_parameter("gamma", at::full({channels}, start, at::kFloat))) {}

Tensor LayerScale::forward(Conv& last, const Tensor& x, const Tensor& residual) {
  if (execution().fused && !is_recording() && !last.input_range.defined()) {
    // Scaling the weights spares a pass over the map each way.
    return ops::convolve(x, {last.weight * gamma.view({-1, 1, 1, 1}), last.bias * gamma}, {},
                         residual, Activation::kNone);
  }
  const Tensor y = last.forward(x);
  return blocks::add(residual, recorded(ScaleChannels(*this), {y},
                                        y * gamma.view({-1, 1, 1}).to(y.scalar_type())));
}

}  // namespace maskwright
