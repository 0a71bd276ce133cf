// EfficientNet-B0 (Tan and Le, 2019), padded evenly as in torchvision and timm's own weights.
#include <fmt/format.h>

#include <array>

#include <maskwright/models/backbones/chain.h>
#include <maskwright/models/backbones/encoders.h>
#include <maskwright/models/blocks.h>

namespace maskwright {
namespace {

/// Units of one kind. Only the first strides and changes the width.
struct Run {
  size_t block;  // As `freeze_blocks` counts.
  int units;
  int expansion;
  int kernel;
  int stride;
  int64_t out;
};

constexpr int64_t kStemWidth = 32;
constexpr std::array<Run, 7> kRuns{{{0, 1, 1, 3, 1, 16},
                                    {1, 2, 6, 3, 2, 24},
                                    {2, 2, 6, 5, 2, 40},
                                    {3, 3, 6, 3, 2, 80},
                                    {3, 3, 6, 5, 1, 112},
                                    {4, 4, 6, 5, 2, 192},
                                    {4, 1, 6, 3, 1, 320}}};

class InvertedResidual : public torch::nn::Module {
 public:
  InvertedResidual(const ModelSpec& spec, int64_t in, const Run& run, int stride)
      : has_shortcut_(stride == 1 && in == run.out) {
    const auto conv = [&](const char* name, const ConvOptions& options) {
      return register_module(name, make_conv(spec, options));
    };
    const int64_t wide = in * run.expansion;
    if (run.expansion > 1) {
      expand_ =
          conv("expand", {.in = in, .out = wide, .norm = true, .activation = Activation::kSilu});
    }
    depthwise_ = conv("depthwise", {.in = wide,
                                    .out = wide,
                                    .kernel = run.kernel,
                                    .stride = stride,
                                    .groups = static_cast<int>(wide),
                                    .norm = true,
                                    .activation = Activation::kSilu});
    squeeze_ = conv("squeeze", {.in = wide, .out = in / 4, .activation = Activation::kSilu});
    excite_ = conv("excite", {.in = in / 4, .out = wide, .activation = Activation::kSigmoid});
    project_ = conv("project", {.in = wide, .out = run.out, .norm = true});
  }

  Tensor forward(const Tensor& x) {
    const Tensor wide = depthwise_->forward(expand_ ? expand_->forward(x) : x);
    const Tensor gate = excite_->forward(squeeze_->forward(blocks::global_average_pool(wide)));
    return project_->forward(blocks::multiply(wide, gate), has_shortcut_ ? x : Tensor());
  }

 private:
  bool has_shortcut_;
  std::shared_ptr<Conv> expand_, depthwise_, squeeze_, excite_, project_;
};

class EfficientNet : public Backbone {
 public:
  explicit EfficientNet(const ModelSpec& spec) {
    for (size_t block = 0; block < blocks_.size(); ++block) {
      blocks_[block] =
          register_module(block_name(block), std::make_shared<Chain<InvertedResidual>>());
    }
    first_ =
        blocks_[0]->register_module("conv", make_conv(spec, {.in = spec.input_channels,
                                                             .out = kStemWidth,
                                                             .kernel = 3,
                                                             .stride = 2,
                                                             .norm = true,
                                                             .activation = Activation::kSilu}));
    publish("stem.conv", {"conv_stem", "features.0.0"}, {"bn1", "features.0.1"});

    int64_t in = kStemWidth;
    std::array<int, 5> units_in_block{};
    for (size_t index = 0; index < kRuns.size(); ++index) {
      const Run& run = kRuns[index];
      for (int unit = 0; unit < run.units; ++unit) {
        blocks_[run.block]->append(std::make_shared<InvertedResidual>(
            spec, std::exchange(in, run.out), run, unit == 0 ? run.stride : 1));
        publish_unit(fmt::format("{}.{}", block_name(run.block), units_in_block[run.block]++),
                     index, unit);
      }
    }
  }

  std::vector<Tensor> forward(const Tensor& x) override {
    std::vector<Tensor> maps;
    for (const auto& block : blocks_) {
      maps.push_back(block->forward(maps.empty() ? first_->forward(x) : maps.back()));
    }
    return maps;
  }

  [[nodiscard]] std::vector<int64_t> channels() const override {
    std::vector<int64_t> widths(blocks_.size());
    for (const Run& run : kRuns) widths[run.block] = run.out;
    return widths;
  }

  [[nodiscard]] std::string imagenet_weights() const override {
    return "timm/efficientnet_b0.ra_in1k";
  }

  [[nodiscard]] std::vector<std::string> published_names(const std::string& name) const override {
    const size_t dot = name.rfind('.');
    const auto module = published_.find(name.substr(0, dot));
    if (module == published_.end()) return {};
    std::vector<std::string> names = module->second;
    for (std::string& published : names) published += name.substr(dot);
    return names;
  }

 private:
  using Names = std::vector<std::string>;  // timm's, then torchvision's.

  void publish(const std::string& layer, Names conv, Names norm = {}) {
    published_[layer] = std::move(conv);
    published_[layer + ".norm"] = std::move(norm);
  }

  void publish_unit(const std::string& ours, size_t run, int unit) {
    const bool expands = kRuns[run].expansion > 1;
    // torchvision numbers a unit's parts, and timm its BatchNorms.
    int part = 0;
    int norm = 1;
    const auto timm = [&](const std::string& name) {
      return fmt::format("blocks.{}.{}.{}", run, unit, name);
    };
    const auto torchvision = [&](const char* name) {
      return fmt::format("features.{}.{}.block.{}.{}", run + 1, unit, part, name);
    };
    const auto publish_normed = [&](const char* layer, const char* timm_name) {
      publish(ours + layer, {timm(timm_name), torchvision("0")},
              {timm(fmt::format("bn{}", norm++)), torchvision("1")});
      ++part;
    };
    if (expands) publish_normed(".expand", "conv_pw");
    publish_normed(".depthwise", "conv_dw");
    publish(ours + ".squeeze", {timm("se.conv_reduce"), torchvision("fc1")});
    publish(ours + ".excite", {timm("se.conv_expand"), torchvision("fc2")});
    ++part;
    publish_normed(".project", expands ? "conv_pwl" : "conv_pw");
  }

  std::shared_ptr<Conv> first_;
  std::array<std::shared_ptr<Chain<InvertedResidual>>, 5> blocks_;
  std::map<std::string, Names> published_;  // By our module's path.
};

}  // namespace

std::shared_ptr<Backbone> make_efficientnet_b0(const ModelSpec& spec) {
  return std::make_shared<EfficientNet>(spec);
}

}  // namespace maskwright
