#include <maskwright/core/log.h>
#include <maskwright/models/layers/group_norm.h>
#include <maskwright/models/layers/standardize.h>

namespace maskwright {

using namespace exporting;

namespace {

struct UseGroupNorm : Op {
  explicit UseGroupNorm(const GroupNorm& owner) : Op(owner), owner(owner) {}

  void prune(Channels& channels) const override {
    channels.tie_groups(channels.input(), owner.groups);
    channels.pass();
    channels.follow("weight");
    channels.follow("bias");
  }

  Tensor constants(const Constants& /*in*/) const override { return owner.bias; }

  Values to_onnx(const OnnxStep& step) const override {
    const Value x =
        standardize(step, {step.inputs[0].shape[0], owner.groups, -1}, 2, owner.epsilon);
    return {step.op(
        "Add", {step.op("Mul", {x, step.by_channel(owner.weight)}), step.by_channel(owner.bias)})};
  }

  const GroupNorm& owner;
};

}  // namespace

GroupNorm::GroupNorm(int64_t groups, int64_t channels, double epsilon)
    : groups(groups),
      epsilon(epsilon),
      weight(register_parameter("weight", at::ones({channels}))),
      bias(register_parameter("bias", at::zeros({channels}))) {
  if (groups < 1 || channels % groups != 0)
    refuse("GroupNorm: {} channels do not make {} equal groups", channels, groups);
}

Tensor GroupNorm::forward(const Tensor& x) {
  const auto type = x.scalar_type();
  const Tensor y = at::group_norm(x, groups, weight.to(type), bias.to(type), epsilon);
  return recorded(UseGroupNorm(*this), {x},
                  x.dim() == 4 ? y.contiguous(at::MemoryFormat::ChannelsLast) : y);
}

}  // namespace maskwright
