#include <ATen/ATen.h>

#include <algorithm>
#include <limits>

#include <maskwright/core/error.h>
#include <maskwright/export/prune/prune.h>
#include <maskwright/models/backbones/chain.h>
#include <maskwright/models/blocks.h>
#include <maskwright/models/model.h>
#include <maskwright/models/unet.h>
#include <maskwright/tests/support/catch.h>

namespace maskwright {
namespace {

const Classes kClasses{{{"1"}, "disc"}, {{"2"}, "square"}, {{"3"}, "star"}};
const PruneOptions kOnlyZeros{.threshold = 1e-6, .granularity = 1, .min_filters = 1};

Spec tiny_spec(TaskKind task, const std::string& backbone) {
  Spec spec = load_spec("tests/support/tiny.yaml");
  spec.task = task;
  spec.model.backbone = backbone;
  spec.model.detection.score_threshold = 0;
  return spec;
}

Tensor test_images() {
  at::manual_seed(5);
  return at::randint(256, {2, 64, 64, 3}, at::kByte);
}

/// In eval() mode, with no BatchNorm left at the identity and no bias at zero.
std::shared_ptr<Model> random_model(const Spec& spec) {
  const at::NoGradGuard no_grad;
  auto model = build_model(spec, kClasses);
  at::manual_seed(6);
  for (auto& [name, tensor] : named_tensors(*model)) {
    if (name.find(".deltas.") != std::string::npos) continue;  // Boxes stay near their anchors.
    if (tensor.dim() > 1) {
      const double gain = model->is_class_tensor(name) ? 6 : 1.5;  // For confident scores.
      tensor.normal_(0, std::sqrt(gain / static_cast<double>(tensor[0].numel())));
    } else if (name.ends_with("weight") || name.ends_with("running_var")) {
      tensor.uniform_(0.6, 1.2);
    } else {
      tensor.normal_(0, 0.2);
    }
  }
  if (spec.task == TaskKind::kMaskRcnn) {
    named_tensors(*model).at("box_head.classes.bias")[0] = -100;  // Nothing is background.
  }
  model->eval();
  return model;
}

Layer& layer_of(const Model& model, const std::string& name) {
  return dynamic_cast<Layer&>(*model.named_modules("", false)[name]);
}

/// Zeroes the filters where `(channel / run) % 4 == 1`; with `bias`, their whole output.
void silence(Layer& layer, bool bias = true, int64_t run = 1) {
  const at::NoGradGuard no_grad;
  const auto* conv = dynamic_cast<Conv*>(&layer);
  const int64_t dim = conv != nullptr && conv->options().transposed ? 1 : 0;
  const Tensor& shift = layer.bias.defined() ? layer.bias : conv->norm->bias;
  const auto chosen = [&](int64_t width) {
    return (at::arange(width).floor_divide(run) % 4 == 1).nonzero().flatten();
  };
  layer.weight.index_fill_(dim, chosen(layer.weight.size(dim)), 0);
  if (!bias) return;
  shift.index_fill_(0, chosen(shift.size(0)), 0);
  if (!layer.bias.defined()) conv->norm->weight.index_fill_(0, chosen(shift.size(0)), 0);
}

/// The layers whose width means nothing outside the network.
std::vector<std::string> hidden_layers(const Model& model) {
  std::vector<std::string> names;
  for (const auto& module : model.named_modules("", false)) {
    const std::string& name = module.key();
    if (module.value()->as<Layer>() != nullptr && !model.is_class_tensor(name + ".weight") &&
        name != "rpn.objectness" && name != "rpn.deltas") {
      names.push_back(name);
    }
  }
  return names;
}

const PrunedLayer& row(const PruneResult& result, const std::string& name) {
  const auto found = std::ranges::find(result.layers, name, &PrunedLayer::name);
  REQUIRE(found != result.layers.end());
  return *found;
}

void check_quarter_gone(const PruneResult& result, const std::vector<std::string>& layers) {
  for (const std::string& name : layers) {
    INFO(name);
    const PrunedLayer& layer = row(result, name);
    CHECK(layer.width_after == layer.width_before - (layer.width_before + 2) / 4);
  }
}

Tensors outputs(Model& model) {
  const at::NoGradGuard no_grad;
  if (auto* unet = dynamic_cast<Unet*>(&model)) return {{"logits", unet->forward(test_images())}};
  return model.predict(test_images());
}

void check_same_outputs(Model& model, const PruneResult& result) {
  const Tensors after = outputs(*load_model(result.checkpoint));
  for (const auto& [name, before] : outputs(model)) {
    INFO(name);
    const Tensor expected = before.to(at::kFloat);
    const auto scale = expected.abs().max().item<float>();
    CHECK(scale > 0.5);  // For scores: the detections are confident.
    CHECK((after.at(name) - expected).abs().max().item<float>() < 2e-4 * scale);
  }
}

TEST_CASE("pruning channels whose output is zero changes no detection") {
  Spec spec = tiny_spec(TaskKind::kMaskRcnn, GENERATE("resnet10", "resnet50"));
  const bool frozen = GENERATE(true, false);
  spec.model.freeze_bn = frozen;
  if (!frozen) {
    spec.model.fpn.norm = spec.model.box_head.norm = spec.model.mask_head.norm = Norm::kBatch;
    spec.model.box_head.convs = 1;
    spec.model.box_head.conv_channels = 32;
  }
  const auto model = random_model(spec);
  for (const std::string& name : hidden_layers(*model)) silence(layer_of(*model, name));
  const PruneResult result = prune(to_checkpoint(*model), kOnlyZeros);
  check_quarter_gone(result, hidden_layers(*model));
  check_same_outputs(*model, result);
}

TEST_CASE("pruning channels whose output is zero changes no logit of a UNet") {
  const std::string backbone = GENERATE("resnet10", "vgg16", "efficientnet_b0", "shufflenet");
  INFO(backbone);
  const auto model = random_model(tiny_spec(TaskKind::kUnet, backbone));
  for (const std::string& name : hidden_layers(*model)) {
    // A gate follows what it scales, and a shuffle puts four groups' channels side by side.
    if (name.ends_with("excite")) continue;
    const bool shuffled = backbone == "shufflenet" && name.ends_with("depthwise");
    silence(layer_of(*model, name), true, shuffled ? 4 : 1);
  }
  const PruneResult result = prune(to_checkpoint(*model), kOnlyZeros);
  check_quarter_gone(result, hidden_layers(*model));
  check_same_outputs(*model, result);
}

/// Carries channels through each block that keeps a constant constant.
class Unpadded : public Backbone {
 public:
  explicit Unpadded(const ModelSpec& spec) {
    const auto conv = [&](const char* name, ConvOptions options) {
      options.padding = 0;
      return register_module(name, make_conv(spec, options));
    };
    const auto silu = Activation::kSilu;
    left_ = conv("left", {.in = 3, .out = 8, .kernel = 2, .stride = 2, .activation = silu});
    right_ = conv("right", {.in = 3, .out = 16, .kernel = 2, .stride = 2, .norm = true});
    norm_ = register_module("norm", std::make_shared<BatchNorm>(24));
    depthwise_ = conv("depthwise", {.in = 24, .out = 24, .groups = 24, .activation = silu});
    grouped_ =
        conv("grouped", {.in = 24, .out = 32, .groups = 2, .transposed = true, .norm = true});
    residual_ = conv("residual", {.in = 32, .out = 32, .norm = true, .activation = silu});
    last_ = conv("last", {.in = 32, .out = 16, .norm = true});
  }

  std::vector<Tensor> forward(const Tensor& images) override {
    Tensor x = blocks::concat({left_->forward(images), right_->forward(images)});
    x = grouped_->forward(depthwise_->forward(norm_->forward(x, Activation::kSilu)));
    x = blocks::add(residual_->forward(x, x), blocks::activate(x, Activation::kSigmoid));
    x = blocks::multiply(blocks::upsample(blocks::max_pool(x, 2, 2), 2),
                         blocks::global_average_pool(x));
    std::vector<Tensor> maps{last_->forward(x)};
    while (maps.size() < 5) maps.push_back(blocks::max_pool(maps.back(), 2, 2));
    return maps;
  }

  [[nodiscard]] std::vector<int64_t> channels() const override { return {16, 16, 16, 16, 16}; }

 private:
  std::shared_ptr<Conv> left_, right_, depthwise_, grouped_, residual_, last_;
  std::shared_ptr<BatchNorm> norm_;
};

std::shared_ptr<Model> unpadded_model() {
  register_backbone("unpadded", [](const ModelSpec& s) { return std::make_shared<Unpadded>(s); });
  return random_model(tiny_spec(TaskKind::kUnet, "unpadded"));
}

TEST_CASE("a removed channel's constant goes into the biases of what read it") {
  const bool detects = GENERATE(true, false);
  const auto model =
      detects ? random_model(tiny_spec(TaskKind::kMaskRcnn, "resnet10")) : unpadded_model();
  const auto layers =
      detects ? std::vector<std::string>{"box_head.fc0", "box_head.fc1", "mask_head.upsample"}
              : std::vector<std::string>{"backbone.left", "backbone.right", "backbone.depthwise",
                                         "backbone.grouped", "backbone.residual"};
  for (const std::string& name : layers) silence(layer_of(*model, name), false);
  const PruneResult result = prune(to_checkpoint(*model), kOnlyZeros);
  check_quarter_gone(result, layers);
  check_same_outputs(*model, result);
}

TEST_CASE("channels are ranked with BatchNorm's scale folded in") {
  const auto model = unpadded_model();
  const Tensors tensors = named_tensors(*model);
  const at::NoGradGuard no_grad;
  tensors.at("backbone.last.norm.weight")[3] = 0;
  tensors.at("backbone.norm.weight")[8 + 5] = 0;  // With its twin in the other group of twelve.
  PruneOptions options = kOnlyZeros;
  options.equalization = PruneEqualization::kIntersection;
  const PruneResult result = prune(to_checkpoint(*model), options);
  CHECK(row(result, "backbone.last").width_after == 15);
  CHECK(row(result, "backbone.left").width_after == 7);
  CHECK(row(result, "backbone.right").width_after == 15);
}

TEST_CASE("--keep reaches its share in multiples of 8, twice over") {
  const Spec spec =
      tiny_spec(GENERATE(TaskKind::kMaskRcnn, TaskKind::kUnet), GENERATE("resnet10", "shufflenet"));
  const PruneResult first = prune(to_checkpoint(*random_model(spec)), {.keep = 0.6});
  const PruneResult second = prune(first.checkpoint, {.keep = 0.6});
  CHECK(second.before.flops == first.after.flops);
  CHECK(second.before.parameters == first.after.parameters);
  for (const PruneResult* result : {&first, &second}) {
    const double kept =
        static_cast<double>(result->after.flops) / static_cast<double>(result->before.flops);
    CHECK(kept <= 0.6);
    CHECK(kept > 0.5);
    for (const PrunedLayer& layer : result->layers) {
      if (layer.width_after == layer.width_before) continue;
      CHECK(layer.width_after % 8 == 0);
      CHECK(layer.width_after >= 16);
    }
  }
}

TEST_CASE("any threshold gives a model that runs") {
  const Spec spec = tiny_spec(TaskKind::kMaskRcnn, GENERATE("resnet10", "efficientnet_b0"));
  const Checkpoint checkpoint = to_checkpoint(*random_model(spec));
  CHECK(prune(checkpoint, {.threshold = -1}).after.flops ==
        prune(checkpoint, {.keep = 1}).before.flops);
  const PruneResult result =
      prune(checkpoint, {.threshold = 1e9, .granularity = 1, .min_filters = 1});
  const auto model = load_model(result.checkpoint);
  for (const std::string& name : hidden_layers(*model)) CHECK(row(result, name).width_after == 1);
  for (const auto& [name, output] : outputs(*model)) CHECK(output.isfinite().all().item<bool>());
}

TEST_CASE("excluded layers keep their width, and so do those tied to them") {
  const Checkpoint checkpoint =
      to_checkpoint(*random_model(tiny_spec(TaskKind::kMaskRcnn, "resnet10")));
  const auto whole_layers = [&](std::vector<std::string> excluded) {
    const PruneOptions options{.threshold = 1e9, .excluded_layers = std::move(excluded)};
    std::vector<std::string> names;
    for (const PrunedLayer& layer : prune(checkpoint, options).layers) {
      if (layer.width_after > 16) names.push_back(layer.name);
    }
    return names;
  };
  using Names = std::vector<std::string>;
  CHECK(whole_layers({"block_2a_conv_shortcut", "rpn", "fc7", "mask-conv-l0"}) ==
        Names{"backbone.stage2.0.shortcut", "backbone.stage2.0.conv2", "rpn.conv0", "box_head.fc1",
              "mask_head.conv0"});
  CHECK(whole_layers({"box_head"}) == Names{"box_head.fc0", "box_head.fc1"});
  CHECK_THROWS_WITH(whole_layers({"box_head.fc9"}), Mentions("box_head.fc9"));
}

TEST_CASE("pruning refuses controls and weights that make no sense") {
  Checkpoint checkpoint = to_checkpoint(*unpadded_model());
  const double nan = std::numeric_limits<double>::quiet_NaN();
  for (const PruneOptions& options : std::vector<PruneOptions>{{.keep = 0},
                                                               {.keep = 50},
                                                               {.keep = nan},
                                                               {.threshold = nan},
                                                               {.granularity = 0},
                                                               {.min_filters = 0}}) {
    CHECK_THROWS_AS(prune(checkpoint, options), InputError);
  }
  checkpoint.weights.at("backbone.last.weight").as<float>()[0] = static_cast<float>(nan);
  CHECK_THROWS_WITH(prune(checkpoint, {}), Mentions("backbone.last"));
}

}  // namespace
}  // namespace maskwright
