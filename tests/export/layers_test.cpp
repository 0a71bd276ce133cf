#include <torch/utils.h>

#include <maskwright/export/onnx/lower.h>
#include <maskwright/export/prune/prune.h>
#include <maskwright/models/blocks.h>
#include <maskwright/models/layers.h>
#include <maskwright/models/layers/attention.h>
#include <maskwright/models/layers/group_norm.h>
#include <maskwright/models/layers/layer_norm.h>
#include <maskwright/models/recorder.h>
#include <maskwright/tests/support/onnx_trial.h>
#include <maskwright/tests/support/tiny_model.h>

namespace maskwright::exporting {

namespace {

using Block = std::function<Tensor(const Tensor&)>;

/// Layers with nothing left at 0 or 1.
struct Shelf : torch::nn::Module {
  template <typename Kind, typename... Args>
  std::shared_ptr<Kind> add(Args... args) {
    const auto layer =
        register_module(std::to_string(children().size()), std::make_shared<Kind>(args...));
    const at::NoGradGuard no_grad;
    for (auto& [name, tensor] : named_tensors(*layer)) {
      name.ends_with("running_var") ? tensor.uniform_(0.5, 1) : tensor.normal_(0, 0.4);
    }
    return layer;
  }
};

Block forward_of(const auto& layer) {
  return [layer](const Tensor& x) { return layer->forward(x); };
}

TEST_CASE("each layer's ONNX form computes what its forward pass computes") {
  if (skipped()) return;
  at::manual_seed(4);
  Shelf shelf;
  const auto conv = [&](ConvOptions options) {
    options.in = options.out = 6;
    return forward_of(shelf.add<Conv>(options));
  };
  const auto norm = shelf.add<BatchNorm>(6);
  const auto linear = shelf.add<Linear>(LinearOptions{6, 6, 1, Activation::kGelu});
  const auto row_norm = shelf.add<LayerNorm>(6);
  const auto attention = shelf.add<Attention>(6, 2);
  const std::vector<Block> all{
      conv({.kernel = 3, .stride = 2, .padding = 2, .dilation = 2, .groups = 3}),
      conv({.kernel = 3, .groups = 6, .norm = true, .activation = Activation::kSilu}),
      conv({.kernel = 4, .stride = 2, .padding = 1, .transposed = true}),
      forward_of(shelf.add<LayerNorm>(6)),
      forward_of(shelf.add<GroupNorm>(2, 6)),
      [&](const Tensor& x) { return attention->forward(x, x); },
      [&](const Tensor& x) { return norm->forward(x, Activation::kSigmoid); },
      [&](const Tensor& x) {
        return row_norm->forward(linear->forward(blocks::global_average_pool(x)));
      },
      [](const Tensor& x) { return blocks::activate(x, Activation::kGelu); },
      [](const Tensor& x) { return blocks::add(x, blocks::global_average_pool(x)); },
      [](const Tensor& x) { return blocks::multiply(x, blocks::global_average_pool(x)); },
      [](const Tensor& x) { return blocks::max_pool(x, 3, 2, 1); },
      [](const Tensor& x) { return blocks::average_pool(x, 3, 2, 1); },
      [](const Tensor& x) { return blocks::upsample(x, 3); },
      [](const Tensor& x) { return blocks::upsample(x, 2, true); },
      [](const Tensor& x) { return blocks::pad(x, 1, -2, -3, 4); },
      [](const Tensor& x) {
        return blocks::shuffle(blocks::concat({x, x}), 2);
      }};

  const bool half = GENERATE(false, true);
  const Tensor x = at::randn({2, 6, 9, 7});
  for (size_t i = 0; i < all.size(); ++i) {
    CAPTURE(i, half);
    Tensors outputs;
    const auto pass = [&](const Tensor& input) { return Tensors{{"y", all[i](input)}}; };
    Network network{record(shelf, x, pass, {}, &outputs)};
    for (size_t node = 0; half && node < network.graph.nodes.size(); ++node)
      network.half_nodes.insert(node);
    Trial trial;
    const int y = network.graph.outputs[0].second;
    trial.expect(lower_nodes(trial.b, network, trial.add(x).value, {y}, 1).values[y],
                 outputs.at("y"), half ? 3e-2 : 1e-4);
    trial.run();
  }
}

TEST_CASE("attention is LibTorch's multi-head attention") {
  at::manual_seed(5);
  Shelf shelf;
  const auto layer = shelf.add<Attention>(8, 2);
  const Tensor x = at::randn({2, 8, 3, 5});
  const Tensor tokens = x.flatten(2).transpose(1, 2).contiguous();
  const at::NoGradGuard no_grad;
  const Tensor wanted = std::get<0>(at::_native_multi_head_attention(
      tokens, tokens, tokens, 8, 2, layer->qkv->weight.flatten(1), layer->qkv->bias,
      layer->proj->weight.flatten(1), layer->proj->bias));
  CHECK(at::allclose(layer->forward(x).flatten(2).transpose(1, 2), wanted, 1e-4, 1e-4));
}

/// One map of stride 16, which `middle` works on.
struct OneMap : Backbone {
  using Middle = std::function<Block(torch::nn::Module&)>;
  explicit OneMap(const Middle& make) : middle(make(*this)) {}

  std::vector<Tensor> forward(const Tensor& x) override {
    return {last->forward(middle(stem->forward(x)))};
  }
  std::vector<int64_t> channels() const override { return {32}; }
  std::vector<int> strides() const override { return {16}; }

  std::shared_ptr<Conv> stem =
      register_module("stem", std::make_shared<Conv>(ConvOptions{3, 32, 16, 16, 0}));
  std::shared_ptr<Conv> last = register_module("last", std::make_shared<Conv>(ConvOptions{32, 32}));
  Block middle;
};

template <typename Kind, typename... Args>
OneMap::Middle middle_of(Args... args) {
  return [=](torch::nn::Module& parent) {
    return forward_of(parent.register_module("middle", std::make_shared<Kind>(args...)));
  };
}

std::shared_ptr<Model> one_map_model(const OneMap::Middle& middle,
                                     TaskKind task = TaskKind::kMaskRcnn) {
  register_backbone("one_map", [=](const ModelSpec&) { return std::make_shared<OneMap>(middle); });
  Spec spec = testing::tiny_detector_spec();
  spec.task = task;
  spec.model.backbone = "one_map";
  const auto model = testing::tiny_detector(spec);
  model->eval();
  return model;
}

const PruneOptions kAllItCan{.threshold = 1e9, .granularity = 1, .min_filters = 1};

int64_t width_of(const PruneResult& result, const std::string& layer) {
  return result.checkpoint.weights.at("backbone." + layer + ".weight").shape[0];
}

TEST_CASE("a backbone of one map serves both tasks, and attention loses whole heads") {
  const auto model =
      one_map_model(middle_of<Attention>(32, 4), GENERATE(TaskKind::kMaskRcnn, TaskKind::kUnet));
  const at::NoGradGuard no_grad;
  named_tensors(*model).at("backbone.middle.qkv.weight").view({3, 4, 8, -1}).select(1, 2).zero_();
  const PruneResult result =
      prune(to_checkpoint(*model), {.threshold = 1e-6, .granularity = 1, .min_filters = 1});
  CHECK(width_of(result, "middle.qkv") == 3 * 24);
  const Tensor x = at::randn({1, 3, 64, 96});
  CHECK(at::allclose(load_model(result.checkpoint)->backbone->forward(x)[0],
                     model->backbone->forward(x)[0], 1e-4, 1e-4));

  const PrunedLayer& mixing = result.layers.back();
  CHECK(mixing.name == "backbone.middle");
  CHECK(mixing.before.flops == 2 * 2 * 32 * (6 * 8) * (6 * 8));
  CHECK(mixing.after.flops * 4 == mixing.before.flops * 3);
  CHECK(width_of(prune(to_checkpoint(*model), kAllItCan), "middle.qkv") == 3 * 8);
  CHECK_NOTHROW(rehearse(record(*model), model->spec));
}

TEST_CASE("norms follow their input's channels, and GroupNorm keeps its groups") {
  const PruneResult layer =
      prune(to_checkpoint(*one_map_model(middle_of<LayerNorm>(32))), kAllItCan);
  CHECK(width_of(layer, "middle") == 1);
  const PruneResult group =
      prune(to_checkpoint(*one_map_model(middle_of<GroupNorm>(4, 32))), kAllItCan);
  CHECK(width_of(group, "middle") == 4);
}

/// Mixes channels, and says nothing of itself but what `Rule` says.
template <typename Rule>
struct Mixer : torch::nn::Module {
  Tensor forward(const Tensor& x) {
    return recorded(Rule(*this), {x}, x.flip(1) * gain.view({-1, 1, 1}));
  }
  Tensor gain = register_parameter("gain", at::ones({32}));
};

struct Silent : Op {
  using Op::Op;
};

struct Careless : Op {
  using Op::Op;
  void prune(Channels& channels) const override { channels.pass(); }
  Values to_onnx(const OnnxStep& step) const override {
    return {step.op("NonZero", {step.input()})};
  }
};

TEST_CASE("a layer with no rule keeps its channels whole, and one with no ONNX form is named") {
  const auto model = one_map_model(middle_of<Mixer<Silent>>());
  const PruneResult result = prune(to_checkpoint(*model), kAllItCan);
  CHECK(width_of(result, "stem") == 32);
  CHECK(width_of(result, "last") == 1);
  CHECK_THROWS_WITH(rehearse(record(*model), model->spec),
                    Mentions("Silent in backbone.middle has no ONNX form"));
}

TEST_CASE("a rule that forgets a tensor, and a form that TensorRT refuses, are reported") {
  const auto model = one_map_model(middle_of<Mixer<Careless>>());
  CHECK_THROWS_WITH(prune(to_checkpoint(*model), kAllItCan), Mentions("follow"));
  CHECK_THROWS_WITH(rehearse(record(*model), model->spec),
                    Mentions("backbone.middle") && Mentions("NonZero"));
}

TEST_CASE("a backbone whose maps are not of its strides is reported") {
  const auto model = one_map_model([](torch::nn::Module&) -> Block {
    return [](const Tensor& x) { return blocks::upsample(x, 2); };
  });
  CHECK_THROWS_WITH(record(*model), Mentions("its stride is not 16"));
}

}  // namespace

}  // namespace maskwright::exporting
