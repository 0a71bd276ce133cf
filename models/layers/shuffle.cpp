#include <maskwright/models/blocks.h>
#include <maskwright/models/op.h>

namespace maskwright {

using namespace exporting;

namespace {

/// Channel g * (C / groups) + i moves to i * groups + g.
struct Shuffle : Op {
  explicit Shuffle(int groups) : groups(groups) {}

  void prune(Channels& channels) const override {
    const Ties& in = channels.input();
    channels.tie_groups(in, groups);
    const size_t size = in.size() / groups;
    for (size_t i = 0; i < in.size(); ++i)
      channels.output().push_back(in[i % groups * size + i / groups]);
  }

  Tensor constants(const Constants& in) const override {
    return in.inputs[0].reshape({groups, -1}).t().flatten();
  }

  Values to_onnx(const OnnxStep& step) const override {
    Builder& b = step.graph;
    const Ints& shape = step.inputs[0].shape;
    const Value apart = b.reshape(step.input(), {shape[0], groups, -1, shape[2], shape[3]});
    return {b.reshape(b.op("Transpose", {apart}, {{"perm", Ints{0, 2, 1, 3, 4}}}), shape)};
  }

  int groups;
};

}  // namespace

Tensor blocks::shuffle(const Tensor& x, int groups) {
  const Tensor pixels = x.permute({0, 2, 3, 1});
  return recorded(
      Shuffle(groups), {x},
      pixels.unflatten(3, {groups, -1}).transpose(3, 4).flatten(3).permute({0, 3, 1, 2}));
}

}  // namespace maskwright
