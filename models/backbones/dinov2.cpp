// DINOv2's vision transformers (Oquab et al., 2023). Their patches have 14 pixels, so the image is
// first shrunk by 14/16: the weights stay as published, and the one map has the stride 16.
#include <regex>

#include <maskwright/core/log.h>
#include <maskwright/models/backbones/modern.h>
#include <maskwright/models/layers/attention.h>
#include <maskwright/models/layers/layer_norm.h>
#include <maskwright/models/layers/layer_scale.h>
#include <maskwright/models/layers/spatial.h>

namespace maskwright {

using namespace exporting;

namespace {

constexpr int kPatch = 14;
constexpr int kStride = 16;
constexpr int64_t kGrid = 37;  // The side of the published position embeddings.
constexpr int kBlocks = 12;
constexpr int kBlocksAStage = kBlocks / 4;
constexpr int64_t kHeadWidth = 64;

struct Shrink : Spatial {
  Values to_onnx(const OnnxStep& step) const override {
    constexpr float kFactor = static_cast<float>(kPatch) / kStride;
    return {step.op("Resize", {step.input(), Value{}, step.graph.floats({1, 1, kFactor, kFactor})},
                    {{"mode", "linear"}, {"coordinate_transformation_mode", "half_pixel"}})};
  }
};

/// Images to tokens [N, C, 1, 1 + H * W], the class token first.
struct Embedding : torch::nn::Module {
  Embedding(int64_t channels, int64_t width)
      : patches(add_small_conv(
            *this, "patches",
            {.in = channels, .out = width, .kernel = kPatch, .stride = kPatch, .padding = 0})),
        token(register_parameter("token", 0.02 * at::randn({width}))),
        positions(register_parameter("positions", 0.02 * at::randn({1 + kGrid * kGrid, width}))) {}

  /// All that is added to a zero token and the patches: fp32 [1 + H * W, C].
  [[nodiscard]] Tensor offsets(int64_t height, int64_t width) const {
    const Tensor grid = positions.slice(0, 1).t().reshape({1, -1, kGrid, kGrid}).contiguous();
    const Tensor fitted = at::upsample_bicubic2d(grid, {height, width}, /*align_corners=*/false);
    return at::cat({positions.slice(0, 0, 1) + token, fitted.flatten(2).squeeze(0).t()});
  }

  struct ToTokens : Op {
    explicit ToTokens(const Embedding& owner) : Op(owner), owner(owner) {}

    Values to_onnx(const OnnxStep& step) const override {
      Builder& b = step.graph;
      const Ints& shape = step.inputs[0].shape;
      const Value row = b.reshape(step.input(), {shape[0], shape[1], 1, shape[2] * shape[3]});
      const Tensor added = owner.offsets(shape[2], shape[3]).t().reshape({1, shape[1], 1, -1});
      return {step.op(
          "Add", {b.op("Pad", {row, b.ints({0, 0, 0, 1, 0, 0, 0, 0})}), step.constant(added)})};
    }

    const Embedding& owner;
  };

  Tensor forward(const Tensor& images) const {
    const std::array<int64_t, 2> size{images.size(2) / kStride * kPatch,
                                      images.size(3) / kStride * kPatch};
    const Tensor x = patches->forward(recorded(
        Shrink(), {images}, at::upsample_bilinear2d(images, size, /*align_corners=*/false)));
    const Tensor rows = at::constant_pad_nd(x.permute({0, 2, 3, 1}).flatten(1, 2), {0, 0, 1, 0});
    const Tensor tokens = (rows + offsets(x.size(2), x.size(3))).to(x.scalar_type()).contiguous();
    return recorded(ToTokens(*this), {x}, tokens.unsqueeze(1).permute({0, 3, 1, 2}));
  }

  std::shared_ptr<Conv> patches;
  Tensor token, positions;
};

/// Drops the class token.
struct ToMap : Spatial {
  Values to_onnx(const OnnxStep& step) const override {
    return {step.graph.reshape(step.graph.slice(step.input(), 3, 1, step.inputs[0].shape[3]),
                               step.output_shapes[0])};
  }
};

struct Block : torch::nn::Module {
  explicit Block(int64_t width)
      : norm1(register_module("norm1", std::make_shared<LayerNorm>(width))),
        norm2(register_module("norm2", std::make_shared<LayerNorm>(width))),
        attention(register_module("attn", std::make_shared<Attention>(width, width / kHeadWidth))),
        expand(add_small_conv(*this, "fc1",
                              {.in = width, .out = 4 * width, .activation = Activation::kGelu})),
        project(add_small_conv(*this, "fc2", {.in = 4 * width, .out = width})),
        scale1(register_module("ls1", std::make_shared<LayerScale>(width, 1))),
        scale2(register_module("ls2", std::make_shared<LayerScale>(width, 1))) {}

  Tensor forward(const Tensor& input) const {
    const Tensor x =
        scale1->forward(*attention->proj, attention->attend(norm1->forward(input)), input);
    return scale2->forward(*project, expand->forward(norm2->forward(x)), x);
  }

  std::shared_ptr<LayerNorm> norm1, norm2;
  std::shared_ptr<Attention> attention;
  std::shared_ptr<Conv> expand, project;
  std::shared_ptr<LayerScale> scale1, scale2;
};

/// The block's number in a tensor's name, and the rest of it; -1 outside the blocks.
std::pair<int, std::string> block_of(const std::string& name) {
  static const std::regex pattern(R"(stage(\d)\.(\d)\.(.+))");
  std::smatch parts;
  if (!std::regex_match(name, parts, pattern)) return {-1, name};
  return {(std::stoi(parts[1]) - 1) * kBlocksAStage + std::stoi(parts[2]), parts[3]};
}

class Dinov2 : public Backbone {
 public:
  Dinov2(std::string size, int64_t width, const ModelSpec& spec)
      : size_(std::move(size)),
        width_(width),
        embedding_(
            register_module("stem", std::make_shared<Embedding>(spec.input_channels, width))) {
    for (int s = 1; s <= 4; ++s) {
      const auto stage = register_module(fmt::format("stage{}", s), std::make_shared<Module>());
      for (int b = 0; b < kBlocksAStage; ++b)
        blocks_.push_back(
            stage->register_module(std::to_string(b), std::make_shared<Block>(width)));
    }
    norm_ = register_module("ln", std::make_shared<LayerNorm>(width));
  }

  std::vector<Tensor> forward(const Tensor& images) override {
    if (images.size(2) % kStride != 0 || images.size(3) % kStride != 0)
      refuse("dinov2_{} takes sides that are multiples of {}; change data.image_size", size_,
             kStride);
    Tensor x = embedding_->forward(images);
    for (const auto& block : blocks_) x = block->forward(x);
    x = norm_->forward(x);
    const Tensor map = x.permute({0, 2, 3, 1})
                           .slice(2, 1)
                           .reshape({x.size(0), images.size(2) / kStride, -1, x.size(1)});
    return {recorded(ToMap(), {x}, map.contiguous().permute({0, 3, 1, 2}))};
  }

  [[nodiscard]] std::vector<int64_t> channels() const override { return {width_}; }
  [[nodiscard]] std::vector<int> strides() const override { return {kStride}; }
  [[nodiscard]] std::string imagenet_weights() const override { return "facebook/dinov2-" + size_; }

  [[nodiscard]] int depth_of(const std::string& name) const override {
    return name.starts_with("ln.") ? 0 : kBlocks - block_of(name).first;
  }

  // First as transformers names them, then as timm does.
  [[nodiscard]] std::vector<std::string> published_names(const std::string& name) const override {
    const auto [block, rest] = block_of(name);
    const std::string layer = rest.substr(0, rest.rfind('.'));
    const std::string field = rest.substr(rest.rfind('.'));
    if (name == "stem.token") return {"embeddings.cls_token", "cls_token"};
    if (name == "stem.positions") return {"embeddings.position_embeddings", "pos_embed"};
    if (layer == "stem.patches")
      return {"embeddings.patch_embeddings.projection" + field, "patch_embed.proj" + field};
    if (block < 0) return {"layernorm" + field, "norm" + field};

    const std::string mlp = layer.starts_with("fc") ? "mlp." : "";
    const std::string start = fmt::format("encoder.layer.{}.", block);
    std::string first = start + mlp + rest;
    if (layer == "attn.qkv")
      first =
          fmt::format("{0}query{1}+{0}key{1}+{0}value{1}", start + "attention.attention.", field);
    if (layer == "attn.proj") first = start + "attention.output.dense" + field;
    if (layer.starts_with("ls"))
      first = fmt::format("{}layer_scale{}.lambda1", start, layer.back());
    return {first, fmt::format("blocks.{}.{}{}", block, mlp, rest)};
  }

  [[nodiscard]] std::string published_for(const std::vector<std::string>& names) const override {
    const auto has = [&](const char* name) { return std::ranges::count(names, name) > 0; };
    return has("embeddings.register_tokens") || has("reg_token") ? "DINOv2 with registers" : "";
  }

 private:
  std::string size_;
  int64_t width_;
  std::shared_ptr<Embedding> embedding_;
  std::vector<std::shared_ptr<Block>> blocks_;
  std::shared_ptr<LayerNorm> norm_;
};

}  // namespace

std::map<std::string, BackboneFactory> dinov2_factories() {
  return {{"dinov2_small",
           [](const ModelSpec& spec) { return std::make_shared<Dinov2>("small", 384, spec); }},
          {"dinov2_base",
           [](const ModelSpec& spec) { return std::make_shared<Dinov2>("base", 768, spec); }}};
}

}  // namespace maskwright
