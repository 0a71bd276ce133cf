// A ConvNeXt-style backbone with a layer of its own, trained, pruned and exported:
// example-convnext SPEC DIR [key=value ...]
#include <iostream>

#include <maskwright/export/export.h>
#include <maskwright/export/prune/prune.h>
#include <maskwright/models/backbone.h>
#include <maskwright/models/blocks.h>
#include <maskwright/models/layers.h>
#include <maskwright/models/layers/layer_norm.h>
#include <maskwright/models/op.h>
#include <maskwright/train/train.h>

using namespace maskwright;

namespace {

/// A learned factor for each channel. All that the library must know of it is here.
struct LayerScale : torch::nn::Module {
  explicit LayerScale(int64_t channels)
      : gamma(register_parameter("gamma", at::full({channels}, 0.1F))) {}

  struct Scale : Op {
    explicit Scale(const LayerScale& owner) : Op(owner), gamma(owner.gamma) {}

    void prune(Channels& channels) const override {
      channels.pass();
      channels.follow("gamma");
    }
    Tensor constants(const Constants& in) const override { return in.inputs[0] * gamma; }
    int64_t cost(const Shapes& inputs, const Shapes& /*outputs*/) const override {
      return c10::multiply_integers(inputs[0]);
    }
    exporting::Values to_onnx(const OnnxStep& step) const override {
      return {step.op("Mul", {step.input(), step.by_channel(gamma)})};
    }

    Tensor gamma;
  };

  Tensor forward(const Tensor& x) const {
    return recorded(Scale(*this), {x}, x * gamma.view({-1, 1, 1}).to(x.scalar_type()));
  }

  Tensor gamma;
};

/// Shrinks the map by `stride`, then adds one block.
struct Stage : torch::nn::Module {
  Stage(int64_t in, int width, int stride) {
    const auto conv = [&](const char* name, const ConvOptions& options) {
      return register_module(name, std::make_shared<Conv>(options));
    };
    const int64_t hidden = int64_t{4} * width;
    down = conv("down", {.in = in, .out = width, .kernel = stride, .stride = stride, .padding = 0});
    down_norm = register_module("down_norm", std::make_shared<LayerNorm>(width));
    mix = conv("mix", {.in = width, .out = width, .kernel = 7, .groups = width});
    norm = register_module("norm", std::make_shared<LayerNorm>(width));
    expand = conv("expand", {.in = width, .out = hidden, .activation = Activation::kGelu});
    project = conv("project", {.in = hidden, .out = width});
    scale = register_module("scale", std::make_shared<LayerScale>(width));
  }

  Tensor forward(const Tensor& input) const {
    const Tensor x = down_norm->forward(down->forward(input));
    const Tensor hidden = expand->forward(norm->forward(mix->forward(x)));
    return blocks::add(x, scale->forward(project->forward(hidden)));
  }

  std::shared_ptr<Conv> down, mix, expand, project;
  std::shared_ptr<LayerNorm> down_norm, norm;
  std::shared_ptr<LayerScale> scale;
};

/// Four maps, and so of the strides 4, 8, 16 and 32.
class SmallConvNext : public Backbone {
 public:
  explicit SmallConvNext(const ModelSpec& spec) {
    int64_t in = spec.input_channels;
    for (const int64_t width : SmallConvNext::channels()) {
      const auto stage = std::make_shared<Stage>(in, width, stages_.empty() ? 4 : 2);
      stages_.push_back(register_module("stage" + std::to_string(stages_.size() + 1), stage));
      in = width;
    }
  }

  std::vector<Tensor> forward(const Tensor& x) override {
    std::vector<Tensor> maps;
    for (const auto& stage : stages_)
      maps.push_back(stage->forward(maps.empty() ? x : maps.back()));
    return maps;
  }

  [[nodiscard]] std::vector<int64_t> channels() const override { return {32, 64, 96, 128}; }

 private:
  std::vector<std::shared_ptr<Stage>> stages_;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  register_backbone("small_convnext",
                    [](const ModelSpec& spec) { return std::make_shared<SmallConvNext>(spec); });
  Spec spec = load_spec(argv[1], {argv + 3, argv + argc});
  spec.model.backbone = "small_convnext";
  spec.model.pretrained = "none";
  const std::filesystem::path folder = argv[2];

  const TrainResult full = train(spec, {.run_dir = folder / "full"});

  const PruneResult pruned = prune(read_checkpoint(full.best), {.keep = 0.6});
  std::cout << to_table(pruned);
  write_checkpoint(folder / "pruned.safetensors", pruned.checkpoint);

  spec.model.pretrained = folder / "pruned.safetensors";
  const TrainResult slim = train(spec, {.run_dir = folder / "retrained"});

  export_model(read_checkpoint(slim.best), {.output = folder / "convnext.onnx"});
}
