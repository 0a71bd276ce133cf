#include <torch/utils.h>

#include <maskwright/core/ops/maps/batch_norm.h>
#include <maskwright/models/layers/activation.h>
#include <maskwright/models/layers/batch_norm.h>

namespace maskwright {

using namespace exporting;

namespace {

/// BatchNorm with no convolution before it.
struct StoredNorm : Op {
  StoredNorm(const BatchNorm& owner, Activation activation)
      : Op(owner), owner(owner), activation(activation) {}

  void prune(Channels& channels) const override {
    channels.pass();
    for (const char* name : {"weight", "bias", "running_mean", "running_var"})
      channels.follow(name);
  }

  Tensor constants(const Constants& in) const override {
    const FoldedWeights folded = owner.folded();
    return ops::activate(in.inputs[0] * folded.weight + folded.bias, activation);
  }

  Tensor scale(const Tensor& /*later*/) const override { return owner.folded().weight.abs(); }

  Values to_onnx(const OnnxStep& step) const override {
    const FoldedWeights folded = owner.folded();
    const Value scaled = step.op("Mul", {step.input(), step.by_channel(folded.weight)});
    return {activation_to_onnx(step, step.op("Add", {scaled, step.by_channel(folded.bias)}),
                               activation)};
  }

  const BatchNorm& owner;
  Activation activation;
};

}  // namespace

BatchNorm::BatchNorm(int64_t channels, const NormOptions& options)
    : options(options),
      weight(register_parameter("weight", at::ones({channels}))),
      bias(register_parameter("bias", at::zeros({channels}))),
      running_mean(register_buffer("running_mean", at::zeros({channels}))),
      running_var(register_buffer("running_var", at::ones({channels}))) {}

Tensor BatchNorm::forward(const Tensor& x, Activation activation) {
  const Tensor y = uses_batch_statistics()
                       ? ops::batch_norm(x, tensors(), options.momentum, {}, activation)
                       : ops::activate(at::batch_norm(x, weight, bias, running_mean, running_var,
                                                      /*training=*/false, 0, options.epsilon,
                                                      /*cudnn_enabled=*/true),
                                       activation);
  return recorded(StoredNorm(*this, activation), {x}, y);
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

}  // namespace maskwright
