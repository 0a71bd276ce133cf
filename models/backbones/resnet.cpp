#include <fmt/format.h>
#include <torch/utils.h>

#include <map>
#include <regex>

#include <maskwright/models/backbones/levels.h>
#include <maskwright/models/backbones/resnet.h>
#include <maskwright/models/blocks.h>
#include <maskwright/models/layers.h>
#include <maskwright/models/layers/joined.h>

namespace maskwright {
namespace {

constexpr int64_t kStemChannels = 64;

std::shared_ptr<Conv> make_conv(const ModelSpec& spec, int64_t in, int64_t out, int kernel,
                                int stride, Activation activation = Activation::kRelu) {
  return std::make_shared<Conv>(ConvOptions{.in = in,
                                            .out = out,
                                            .kernel = kernel,
                                            .stride = stride,
                                            .norm = true,
                                            .activation = activation,
                                            .norm_options = {spec.bn_epsilon, spec.bn_momentum}});
}

class Block : public torch::nn::Module {
 public:
  Block(const ModelSpec& spec, bool bottleneck, int64_t in, int64_t out, int stride) {
    if (bottleneck) {
      convs_ = {make_conv(spec, in, out / 4, 1, spec.stride_in_1x1 ? stride : 1),
                make_conv(spec, out / 4, out / 4, 3, spec.stride_in_1x1 ? 1 : stride),
                make_conv(spec, out / 4, out, 1, 1)};
    } else {
      convs_ = {make_conv(spec, in, out, 3, stride), make_conv(spec, out, out, 3, 1)};
    }
    const bool changes_shape = stride != 1 || in != out;
    if (changes_shape || spec.all_projections) {
      shortcut_ =
          register_module("shortcut", make_conv(spec, in, out, 1, stride, Activation::kNone));
    }
    for (size_t i = 0; i < convs_.size(); ++i)
      register_module(fmt::format("conv{}", i + 1), convs_[i]);

    // A block starts as its shortcut, which lets a deep network train from scratch. A projection
    // that published weights lack starts as the identity that they were trained with.
    const torch::NoGradGuard no_gradient;
    convs_.back()->norm->weight.zero_();
    if (shortcut_ && !changes_shape) shortcut_->weight.copy_(at::eye(out).view({out, out, 1, 1}));
  }

  /// in: the outputs of the block before, whose `y` may become an alias. `next` may be null.
  BlockOutputs forward(BlockOutputs& in, const Block* next, bool shares) {
    Tensor y =
        in.next.defined() ? std::exchange(in.next, {}) : convs_[0]->forward_beside_shortcut(in.y);
    for (size_t i = 1; i + 1 < convs_.size(); ++i) y = convs_[i]->forward(y);
    return end_block(*convs_.back(), y, in.y, shortcut_.get(), shares,
                     next != nullptr ? next->convs_[0].get() : nullptr);
  }

 private:
  std::vector<std::shared_ptr<Conv>> convs_;
  std::shared_ptr<Conv> shortcut_;
};

class ResNet : public Backbone, public SparesFinestMap {
 public:
  ResNet(int depth, const ModelSpec& spec)
      : depth_(depth),
        stem_(register_module("stem", make_conv(spec, spec.input_channels, kStemChannels, 7, 2))) {
    const std::map<int, std::array<int, 4>> block_counts{{10, {1, 1, 1, 1}},
                                                         {18, {2, 2, 2, 2}},
                                                         {34, {3, 4, 6, 3}},
                                                         {50, {3, 4, 6, 3}},
                                                         {101, {3, 4, 23, 3}}};
    for (int s = 0; s < 4; ++s) {
      const auto stage =
          register_module(fmt::format("stage{}", s + 1), std::make_shared<torch::nn::Module>());
      const int64_t out = (bottleneck() ? 4 * kStemChannels : kStemChannels) << s;
      for (int b = 0; b < block_counts.at(depth).at(s); ++b) {
        const auto block = std::make_shared<Block>(
            spec, bottleneck(), b == 0 ? channels_.back() : out, out, b == 0 && s > 0 ? 2 : 1);
        stages_.at(s).push_back(stage->register_module(std::to_string(b), block));
      }
      channels_.push_back(out);
    }
  }

  std::vector<Tensor> forward(const Tensor& x) override {
    const Tensor finest = stem_->forward(x);
    return run_stages(finest, blocks::max_pool(finest, 3, 2, 1), false);
  }

  std::vector<Tensor> coarser_maps(const Tensor& x) override {
    return run_stages({}, forward_and_pool(*stem_, x), execution().accumulate_in_place);
  }

  [[nodiscard]] std::vector<int64_t> channels() const override { return channels_; }

  // Nobody publishes a plain ResNet-10, so it takes the first block of each stage of ResNet-18.
  [[nodiscard]] std::string imagenet_weights() const override {
    return fmt::format("timm/resnet{}.a1_in1k", std::max(depth_, 18));
  }

  [[nodiscard]] std::vector<std::string> published_names(const std::string& name) const override {
    std::vector<std::string> names = classifier_names(name);
    if (!names.empty())
      names.push_back("model.backbone.conv_encoder.model." + names[0]);  // DETR's.
    return names;
  }

  // First as torchvision and timm name them, then as transformers does.
  [[nodiscard]] std::vector<std::string> classifier_names(const std::string& name) const {
    static const std::regex pattern(
        R"((?:stem|stage(\d)\.(\d+)\.(?:shortcut|conv(\d)))\.(norm\.)?(\w+))");
    std::smatch parts;
    if (!std::regex_match(name, parts, pattern) || parts[5] == "input_range") return {};
    const bool norm = parts[4].matched;
    const std::string field = parts[5];
    const std::string tail = (norm ? "normalization." : "convolution.") + field;
    if (!parts[1].matched)
      return {(norm ? "bn1." : "conv1.") + field, "resnet.embedder.embedder." + tail};

    const int stage = std::stoi(parts[1]);
    const int block = std::stoi(parts[2]);
    const std::string torchvision = fmt::format("layer{}.{}.", stage, block);
    const std::string transformers =
        fmt::format("resnet.encoder.stages.{}.layers.{}.", stage - 1, block);
    if (parts[3].matched) {
      const int conv = std::stoi(parts[3]);
      return {fmt::format("{}{}{}.{}", torchvision, norm ? "bn" : "conv", conv, field),
              fmt::format("{}layer.{}.{}", transformers, conv - 1, tail)};
    }
    if (block > 0 || (stage == 1 && !bottleneck())) return {};
    return {fmt::format("{}downsample.{}.{}", torchvision, norm ? 1 : 0, field),
            transformers + "shortcut." + tail};
  }

  [[nodiscard]] std::string published_for(const std::vector<std::string>& names) const override {
    const auto has = [&](const std::string& ours) {
      return std::ranges::any_of(published_names(ours), [&](const std::string& name) {
        return std::ranges::count(names, name) > 0;
      });
    };
    int blocks = 0;
    while (has(fmt::format("stage3.{}.conv1.weight", blocks))) ++blocks;
    const int per_block = has("stage3.0.conv3.weight") ? 3 : 2;
    const std::map<int, int> other_blocks{{1, 3}, {2, 6}, {6, 10}, {23, 10}, {36, 14}};
    if (!other_blocks.contains(blocks))
      return blocks > std::ssize(stages_[2]) ? "a deeper ResNet" : "";
    const int depth = 2 + per_block * (blocks + other_blocks.at(blocks));
    return depth == depth_ || (depth == 18 && depth_ == 10) ? "" : fmt::format("resnet{}", depth);
  }

 private:
  /// aliases: a stage's map may be taken as the next has left it, which then adds up its gradients.
  /// Later maps no longer depend on that tensor, which a program's hooks would notice.
  std::vector<Tensor> run_stages(const Tensor& finest, Tensor pooled, bool aliases) {
    std::vector<Tensor> maps{finest};
    BlockOutputs last{std::move(pooled)};
    for (size_t s = 0; s < stages_.size(); ++s) {
      const auto& stage = stages_.at(s);
      for (size_t b = 0; b < stage.size(); ++b) {
        const Block* next = b + 1 < stage.size()     ? stage[b + 1].get()
                            : s + 1 < stages_.size() ? stages_.at(s + 1)[0].get()
                                                     : nullptr;
        const Tensor input = last.y;
        BlockOutputs made = stage[b]->forward(last, next, aliases);
        if (s > 0 && b == 0) maps.push_back(aliases ? last.y : input);
        last = std::move(made);
      }
    }
    maps.push_back(last.y);
    return maps;
  }

  [[nodiscard]] bool bottleneck() const { return depth_ >= 50; }

  int depth_;
  std::shared_ptr<Conv> stem_;
  std::array<std::vector<std::shared_ptr<Block>>, 4> stages_;
  std::vector<int64_t> channels_{kStemChannels};
};

}  // namespace

std::shared_ptr<Backbone> make_resnet(int depth, const ModelSpec& spec) {
  return std::make_shared<ResNet>(depth, spec);
}

}  // namespace maskwright
