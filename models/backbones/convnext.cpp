// ConvNeXt (Liu et al., 2022), with timm's sizes. Each map leaves through a LayerNorm of its own.
#include <array>
#include <regex>

#include <maskwright/models/backbones/modern.h>
#include <maskwright/models/layers/layer_norm.h>
#include <maskwright/models/layers/layer_scale.h>

namespace maskwright {
namespace {

struct Size {
  const char* name;
  int64_t width;  // Of the first stage; each doubles it.
  std::array<int, 4> blocks;
  const char* weights;
};

constexpr Size kSizes[] = {
    {"atto", 40, {2, 2, 6, 2}, "d2_in1k"},           {"femto", 48, {2, 2, 6, 2}, "d1_in1k"},
    {"pico", 64, {2, 2, 6, 2}, "d1_in1k"},           {"nano", 80, {2, 2, 8, 2}, "in12k_ft_in1k"},
    {"tiny", 96, {3, 3, 9, 3}, "in12k_ft_in1k"},     {"small", 96, {3, 3, 27, 3}, "in12k_ft_in1k"},
    {"base", 128, {3, 3, 27, 3}, "fb_in22k_ft_in1k"}};

struct Block : torch::nn::Module {
  explicit Block(int64_t width)
      : mix(add_small_conv(
            *this, "conv_dw",
            {.in = width, .out = width, .kernel = 7, .groups = static_cast<int>(width)})),
        norm(register_module("ln", std::make_shared<LayerNorm>(width))),
        expand(add_small_conv(*this, "fc1",
                              {.in = width, .out = 4 * width, .activation = Activation::kGelu})),
        project(add_small_conv(*this, "fc2", {.in = 4 * width, .out = width})),
        scale(register_module("scale", std::make_shared<LayerScale>(width, 1e-6))) {}

  Tensor forward(const Tensor& x) const {
    return scale->forward(*project, expand->forward(norm->forward(mix->forward(x))), x);
  }

  std::shared_ptr<Conv> mix;
  std::shared_ptr<LayerNorm> norm;
  std::shared_ptr<Conv> expand, project;
  std::shared_ptr<LayerScale> scale;
};

class ConvNext : public Backbone {
 public:
  ConvNext(const Size& size, const ModelSpec& spec) : size_(size) {
    const auto stem = register_module("stem", std::make_shared<Module>());
    for (int s = 0; s < 4; ++s) {
      const int64_t width = size.width << s;
      const auto module =
          register_module(fmt::format("stage{}", s + 1), std::make_shared<Module>());
      Module& entry = s == 0 ? *stem : *module;
      const int stride = s == 0 ? 4 : 2;
      Stage& stage = stages_.at(s);
      stage.down = add_small_conv(entry, "down",
                                  {.in = s == 0 ? spec.input_channels : width / 2,
                                   .out = width,
                                   .kernel = stride,
                                   .stride = stride,
                                   .padding = 0});
      stage.norm =
          entry.register_module("ln", std::make_shared<LayerNorm>(s == 0 ? width : width / 2));
      for (int b = 0; b < size.blocks.at(s); ++b)
        stage.blocks.push_back(
            module->register_module(std::to_string(b), std::make_shared<Block>(width)));
      stage.out = register_module(fmt::format("out{}", s + 1), std::make_shared<LayerNorm>(width));
    }
  }

  std::vector<Tensor> forward(const Tensor& images) override {
    std::vector<Tensor> maps;
    Tensor x = images;
    for (const Stage& stage : stages_) {
      x = maps.empty() ? stage.norm->forward(stage.down->forward(x))
                       : stage.down->forward(stage.norm->forward(x));
      for (const auto& block : stage.blocks) x = block->forward(x);
      maps.push_back(stage.out->forward(x));
    }
    return maps;
  }

  [[nodiscard]] std::vector<int64_t> channels() const override {
    return {size_.width, 2 * size_.width, 4 * size_.width, 8 * size_.width};
  }

  [[nodiscard]] std::string imagenet_weights() const override {
    return fmt::format("timm/convnext_{}.{}", size_.name, size_.weights);
  }

  [[nodiscard]] std::vector<std::string> published_names(const std::string& name) const override {
    static const std::regex pattern(R"((?:stem|stage(\d))\.(?:(\d+)\.)?(\w+)\.(\w+))");
    std::smatch parts;
    if (!std::regex_match(name, parts, pattern)) return {};
    const std::string layer = parts[3];
    const std::string field = parts[4];
    if (!parts[1].matched) return {fmt::format("stem.{}.{}", layer == "down" ? 0 : 1, field)};
    const int stage = std::stoi(parts[1]) - 1;
    if (!parts[2].matched)
      return {fmt::format("stages.{}.downsample.{}.{}", stage, layer == "down" ? 1 : 0, field)};
    const std::string inner = layer == "scale"     ? ""
                              : layer == "ln"      ? "norm."
                              : layer == "conv_dw" ? "conv_dw."
                                                   : "mlp." + layer + ".";
    return {fmt::format("stages.{}.blocks.{}.{}{}", stage, parts.str(2), inner, field)};
  }

  /// Tiny's tensors are all among small's.
  [[nodiscard]] std::string published_for(const std::vector<std::string>& names) const override {
    const std::string beyond = fmt::format("stages.2.blocks.{}.gamma", size_.blocks[2]);
    return std::ranges::count(names, beyond) > 0 ? "a deeper ConvNeXt" : "";
  }

 private:
  struct Stage {
    std::shared_ptr<Conv> down;
    std::shared_ptr<LayerNorm> norm, out;
    std::vector<std::shared_ptr<Block>> blocks;
  };

  Size size_;
  std::array<Stage, 4> stages_;
};

}  // namespace

std::map<std::string, BackboneFactory> convnext_factories() {
  std::map<std::string, BackboneFactory> factories;
  for (const Size& size : kSizes) {
    factories[fmt::format("convnext_{}", size.name)] = [&size](const ModelSpec& spec) {
      return std::make_shared<ConvNext>(size, spec);
    };
  }
  return factories;
}

}  // namespace maskwright
