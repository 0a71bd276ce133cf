// A backbone of one's own, trained, pruned and exported: example-backbone SPEC DIR [key=value ...]
#include <iostream>

#include <maskwright/export/export.h>
#include <maskwright/export/prune/prune.h>
#include <maskwright/models/backbone.h>
#include <maskwright/models/layers.h>
#include <maskwright/train/train.h>

using namespace maskwright;

namespace {

/// Halves the size, then adds a residual convolution. Only our layers and blocks touch the tensors,
/// and that is all that pruning and export ask.
struct Stage : torch::nn::Module {
  Stage(int64_t in, int64_t out) {
    ConvOptions options{.in = in,
                        .out = out,
                        .kernel = 3,
                        .stride = 2,
                        .norm = true,
                        .activation = Activation::kRelu};
    down = register_module("down", std::make_shared<Conv>(options));
    options.in = out;
    options.stride = 1;
    refine = register_module("refine", std::make_shared<Conv>(options));
  }

  Tensor forward(const Tensor& x) const {
    const Tensor halved = down->forward(x);
    return refine->forward(halved, /*residual=*/halved);
  }

  std::shared_ptr<Conv> down, refine;
};

class SlimNet : public Backbone {
 public:
  explicit SlimNet(const ModelSpec& spec) {
    int64_t in = spec.input_channels;
    for (const int64_t out : SlimNet::channels()) {
      // freeze_blocks goes by these names.
      const std::string name = stages_.empty() ? "stem" : "stage" + std::to_string(stages_.size());
      stages_.push_back(register_module(name, std::make_shared<Stage>(in, out)));
      in = out;
    }
  }

  std::vector<Tensor> forward(const Tensor& x) override {
    std::vector<Tensor> maps;
    for (const auto& stage : stages_)
      maps.push_back(stage->forward(maps.empty() ? x : maps.back()));
    return maps;
  }

  [[nodiscard]] std::vector<int64_t> channels() const override { return {16, 32, 64, 96, 128}; }

 private:
  std::vector<std::shared_ptr<Stage>> stages_;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  register_backbone("slimnet",
                    [](const ModelSpec& spec) { return std::make_shared<SlimNet>(spec); });
  Spec spec = load_spec(argv[1], {argv + 3, argv + argc});
  spec.model.backbone = "slimnet";
  spec.model.pretrained = "none";
  const std::filesystem::path folder = argv[2];

  const TrainResult full = train(spec, {.run_dir = folder / "full"});

  const PruneResult pruned = prune(read_checkpoint(full.best), {.keep = 0.6});
  std::cout << "parameters " << pruned.before.parameters << ' ' << pruned.after.parameters << '\n';
  write_checkpoint(folder / "pruned.safetensors", pruned.checkpoint);

  spec.model.pretrained = folder / "pruned.safetensors";
  const TrainResult slim = train(spec, {.run_dir = folder / "retrained"});

  export_model(read_checkpoint(slim.best), {.output = folder / "slimnet.onnx"});
}
