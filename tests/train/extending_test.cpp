#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/normalization.h>

#include <maskwright/data/shapes.h>
#include <maskwright/export/export.h>
#include <maskwright/models/blocks.h>
#include <maskwright/models/layers.h>
#include <maskwright/models/layers/attention.h>
#include <maskwright/models/layers/group_norm.h>
#include <maskwright/models/layers/layer_norm.h>
#include <maskwright/models/neck.h>
#include <maskwright/models/train_step.h>
#include <maskwright/tests/support/catch.h>
#include <maskwright/tests/support/files.h>
#include <maskwright/tests/support/tensors.h>
#include <maskwright/train/train.h>

namespace maskwright {

namespace {

struct Workshop {
  explicit Workshop(const std::vector<std::string>& overrides = {}) {
    write_shapes(folder / "data", {.train_images = 8, .val_images = 2, .height = 64, .width = 64});
    std::filesystem::copy("tests/support/tiny.yaml", folder / "data/tiny.yaml");
    spec = load_spec(folder / "data/tiny.yaml", overrides);
  }
  testing::TemporaryFolder folder;
  Spec spec;
};

/// Each step's line of metrics.
std::vector<std::map<std::string, double>> lines_of(Spec spec, TrainOptions options) {
  std::vector<std::map<std::string, double>> lines;
  spec.train.log_every = 1;
  options.callback = [&](const Progress& progress) {
    if (progress.kind == Progress::Kind::kTraining) lines.push_back(progress.values);
    return true;
  };
  train(spec, options);
  return lines;
}

struct Stock : Backbone {
  Stock() {
    stem->register_module("conv", conv);
    stem->register_module("group", group);
    stem->register_module("batch", batch);
  }
  std::vector<Tensor> forward(const Tensor& x) override {
    return {last(at::relu(batch(group(conv(x)))))};
  }
  std::vector<int64_t> channels() const override { return {16}; }
  std::vector<int> strides() const override { return {8}; }

  std::shared_ptr<Module> stem = register_module("stem", std::make_shared<Module>());
  torch::nn::Conv2d conv{torch::nn::Conv2dOptions(3, 16, 8).stride(8)};
  torch::nn::GroupNorm group{torch::nn::GroupNormOptions(2, 16)};
  torch::nn::BatchNorm2d batch{16};
  torch::nn::Conv2d last = register_module("last", torch::nn::Conv2d(16, 16, 1));
};

void train_stock_layers(const std::string& device) {
  register_backbone("stock", [](const ModelSpec&) { return std::make_shared<Stock>(); });
  Workshop shop(
      {"model.backbone=stock", "model.freeze_blocks=[0]", "train.steps=4", "device=" + device});
  CHECK_THROWS_WITH(train(shop.spec, {.run_dir = shop.folder / "run"}),
                    Mentions("train.exportable: false"));

  shop.spec.train.exportable = false;
  const Checkpoint trained =
      read_checkpoint(train(shop.spec, {.run_dir = shop.folder / "run"}).last);
  const Tensors fresh = named_tensors(*build_model(trained.spec, trained.classes));
  for (const auto& [name, tensor] : to_tensors(trained.weights)) {
    CAPTURE(name);
    if (name.starts_with("backbone."))
      CHECK(tensor.equal(fresh.at(name)) == name.starts_with("backbone.stem."));
  }
  CHECK_THROWS_WITH(export_model(trained, {.output = shop.folder / "model.onnx"}),
                    Mentions("no block made"));
}

TEST_CASE("stock layers train and freeze, once the spec gives up export") {
  train_stock_layers("cpu");
}

TEST_CASE("stock layers train on a GPU", "[gpu]") {
  if (!at::hasCUDA()) return testing::skip("a GPU");
  train_stock_layers("cuda");
}

/// The mask loss under another name, by way of what the step shows.
void rename_mask_loss(TrainStep& step) {
  const HeadStep& head = step.heads.at("mask_head");
  step.losses.erase("mask");
  step.losses["own"] = head.rois.mean(at::binary_cross_entropy_with_logits(
      head.outputs.at("logits"), head.targets.at("masks"), {}, {}, at::Reduction::None));
}

void compare_own_loss(const std::string& device) {
  const Workshop shop({"train.steps=6", "precision=fp32", "device=" + device});
  const auto usual = lines_of(shop.spec, {.run_dir = shop.folder / "usual"});
  const auto own =
      lines_of(shop.spec, {.run_dir = shop.folder / "own", .losses = rename_mask_loss});
  REQUIRE(own.size() == 6);
  for (size_t i = 0; i < own.size(); ++i) {
    CHECK(!own[i].contains("mask"));
    CHECK(std::abs(own[i].at("own") - usual[i].at("mask")) < (device == "cpu" ? 1e-4 : 2e-2));
  }
  CHECK(own.front().at("own") != own.back().at("own"));

  Spec longer = shop.spec;
  longer.train.steps = 7;
  CHECK_THROWS_WITH(train(longer, {.run_dir = shop.folder / "own"}),
                    Mentions("TrainOptions::losses"));
  CHECK(train(longer, {.run_dir = shop.folder / "own", .losses = rename_mask_loss}).step == 7);
}

TEST_CASE("a program's loss trains as the built-in one does, and its run resumes only with it") {
  compare_own_loss("cpu");
}

TEST_CASE("a program's loss is replayed in the CUDA graph", "[gpu]") {
  if (!at::hasCUDA()) return testing::skip("a GPU");
  compare_own_loss("cuda");
  const Workshop shop({"train.steps=40", "device=cuda"});
  int calls = 0;
  train(shop.spec, {.run_dir = shop.folder / "run", .losses = [&](TrainStep&) { ++calls; }});
  CHECK(calls < 10);
}

TEST_CASE("a loss sees UNet's features and logits, and must be one number") {
  const Workshop shop({"task=unet"});
  const auto add = [](TrainStep& step) {
    CHECK(step.heads.at("head").outputs.at("logits").size(2) ==
          step.heads.at("head").targets.at("labels").size(1));
    step.losses["calm"] = step.features.back().square().mean();
  };
  CHECK(lines_of(shop.spec, {.run_dir = shop.folder / "a", .losses = add}).back().at("calm") > 0);
  const auto unreduced = [](TrainStep& step) { step.losses["calm"] = step.features.back(); };
  CHECK_THROWS_WITH(train(shop.spec, {.run_dir = shop.folder / "b", .losses = unreduced}),
                    Mentions("`calm` must be one number"));
}

/// A number for each class, through all of the newer layers.
struct Counter : RoiHead {
  explicit Counter(HeadSpec& keys)
      : name(keys.text("output", "count")),
        size(keys.integer("size", 2)),
        attention(register_module("attention", std::make_shared<Attention>(keys.channels, 2))),
        group(register_module("group", std::make_shared<GroupNorm>(4, keys.channels))),
        norm(register_module("norm", std::make_shared<LayerNorm>(keys.channels))),
        last(register_module("last", std::make_shared<Linear>(
                                         LinearOptions{keys.channels, keys.classes + 1, size}))) {}

  int pool_size() const override { return size; }
  Tensors forward(const Tensor& pooled, const Rois& rois) override {
    const Tensor x = blocks::activate(
        group->forward(attention->forward(norm->forward(pooled), pooled)), Activation::kGelu);
    return {{name, blocks::select_class(last->forward(x), rois.labels)}};
  }
  Tensors targets(const Rois& rois, const Tensors& batch) const override {
    return {{"label", rois.gather(batch.at("labels"))}};
  }
  Tensors losses(const Tensors& outputs, const Tensors& targets, const Rois& rois) const override {
    return {{name, rois.mean((outputs.at(name) - targets.at("label")).abs())}};
  }
  std::string sole_loss() const override { return name; }
  bool is_class_tensor(const std::string& tensor) const override {
    return tensor.starts_with("last.");
  }

  std::string name;
  int size;
  std::shared_ptr<Attention> attention;
  std::shared_ptr<GroupNorm> group;
  std::shared_ptr<LayerNorm> norm;
  std::shared_ptr<Linear> last;
};

void register_counters() {
  for (const char* name : {"a", "b", "c"})
    register_roi_head(name, [](HeadSpec& keys) { return std::make_shared<Counter>(keys); });
}

void train_heads(const std::string& device) {
  register_counters();
  const Workshop shop({"model.heads.a={}", "model.heads.b.output=second",
                       "model.heads.c.output=third", "model.heads.c.size=3", "train.steps=60",
                       "device=" + device});
  const auto lines = lines_of(shop.spec, {.run_dir = shop.folder / "run"});
  for (const char* name : {"count", "second", "third"})
    CHECK(lines.back().at(name) < 0.8 * lines.front().at(name));
  const Checkpoint trained = read_checkpoint(shop.folder / "run/last.safetensors");
  CHECK(trained.weights.at("c.last.weight").shape == std::vector<int64_t>{4, 32, 3, 3});
  CHECK_NOTHROW(export_model(trained, {.output = shop.folder / "model.onnx", .batch_size = 2}));
}

TEST_CASE("several heads of a program's own train and export") { train_heads("cpu"); }

TEST_CASE("several heads of a program's own train on the fast path", "[gpu]") {
  if (!at::hasCUDA()) return testing::skip("a GPU");
  train_heads("cuda");
}

TEST_CASE("a head's name, keys and outputs are checked before step 1") {
  register_counters();
  const auto [setting, message] = GENERATE(table<std::string, std::string>(
      {{"model.heads.d={}", "model.heads: got 'd'"},
       {"model.heads.a.sise=3", "model.heads.a.sise; that head takes output, size"},
       {"model.heads.a.size=2.5", "want a whole number"},
       {"model.heads.a.output=scores", "that name is taken"},
       {"model.neck=pan", "model.neck: got 'pan'"}}));
  const Workshop shop({setting});
  CHECK_THROWS_WITH(train(shop.spec, {.run_dir = shop.folder / "run"}), Mentions(message));
  CHECK(!std::filesystem::exists(shop.folder / "run/last.safetensors"));
}

TEST_CASE("a neck of a program's own makes the pyramid") {
  struct Plain : Neck {
    Plain(const Backbone& backbone, const ModelSpec& spec)
        : narrow(register_module("narrow", std::make_shared<Conv>(ConvOptions{
                                               backbone.channels()[1], spec.fpn.channels}))) {}
    std::vector<Tensor> forward(const std::vector<Tensor>& maps) override {
      std::vector<Tensor> levels{narrow->forward(maps[1])};
      while (levels.size() < 5) levels.push_back(blocks::average_pool(levels.back(), 2, 2));
      return levels;
    }
    std::shared_ptr<Conv> narrow;
  };
  register_neck("plain", [](const Backbone& backbone, const ModelSpec& spec) {
    return std::make_shared<Plain>(backbone, spec);
  });
  const Workshop shop({"model.neck=plain"});
  const Checkpoint trained =
      read_checkpoint(train(shop.spec, {.run_dir = shop.folder / "run"}).last);
  CHECK(trained.weights.contains("fpn.narrow.weight"));
  CHECK_NOTHROW(export_model(trained, {.output = shop.folder / "model.onnx"}));
}

}  // namespace

}  // namespace maskwright
