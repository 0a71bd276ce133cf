#include <maskwright/models/blocks.h>
#include <maskwright/models/op.h>

namespace maskwright {

using namespace exporting;

namespace {

/// Along the channels.
struct Concat : Op {
  void prune(Channels& channels) const override {
    for (size_t i = 0; i < channels.input_shapes().size(); ++i) {
      channels.output().insert(channels.output().end(), channels.input(i).begin(),
                               channels.input(i).end());
    }
  }

  Tensor constants(const Constants& in) const override { return at::cat(in.inputs); }
  Tensor scale(const Tensor& later) const override { return later; }

  Values to_onnx(const OnnxStep& step) const override {
    Values maps;
    for (size_t i = 0; i < step.inputs.size(); ++i) maps.push_back(step.input(i));
    return {step.graph.concat(maps, 1)};
  }
};

}  // namespace

Tensor blocks::concat(const std::vector<Tensor>& maps) {
  return recorded(Concat(), maps, at::cat(maps, 1));
}

}  // namespace maskwright
