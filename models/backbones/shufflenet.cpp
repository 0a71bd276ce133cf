// ShuffleNet (Zhang et al., 2018). Its widths are powers of two, unlike the paper's, so that groups
// stay whole through each shuffle: otherwise no channel could be pruned without all the others.
#include <array>

#include <maskwright/models/backbones/chain.h>
#include <maskwright/models/backbones/encoders.h>
#include <maskwright/models/blocks.h>

namespace maskwright {
namespace {

constexpr int kGroups = 4;
constexpr int64_t kStemWidth = 32;
constexpr std::array<int64_t, 3> kStageWidths{256, 512, 1024};
constexpr std::array<int, 3> kStageUnits{4, 8, 4};

/// A unit that widens also strides, and joins its branch to the pooled input instead of adding it.
class ShuffleUnit : public torch::nn::Module {
 public:
  ShuffleUnit(const ModelSpec& spec, int64_t in, int64_t out) : strides_(in != out) {
    const auto conv = [&](const char* name, const ConvOptions& options) {
      return register_module(name, make_conv(spec, options));
    };
    const int64_t narrow = out / 4;
    reduce_ = conv("reduce", {.in = in,
                              .out = narrow,
                              .groups = in == kStemWidth ? 1 : kGroups,  // The stem is too narrow.
                              .norm = true,
                              .activation = Activation::kRelu});
    depthwise_ = conv("depthwise", {.in = narrow,
                                    .out = narrow,
                                    .kernel = 3,
                                    .stride = strides_ ? 2 : 1,
                                    .groups = static_cast<int>(narrow),
                                    .norm = true});
    expand_ = conv("expand", {.in = narrow,
                              .out = strides_ ? out - in : out,
                              .groups = kGroups,
                              .norm = true,
                              .activation = Activation::kRelu});
  }

  Tensor forward(const Tensor& x) {
    const Tensor narrow = depthwise_->forward(blocks::shuffle(reduce_->forward(x), kGroups));
    if (!strides_) return expand_->forward(narrow, x);
    return blocks::concat({blocks::average_pool(x, 3, 2, 1), expand_->forward(narrow)});
  }

 private:
  bool strides_;
  std::shared_ptr<Conv> reduce_, depthwise_, expand_;
};

class ShuffleNet : public Backbone {
 public:
  explicit ShuffleNet(const ModelSpec& spec) {
    stem_ = register_module(block_name(0), make_conv(spec, {.in = spec.input_channels,
                                                            .out = kStemWidth,
                                                            .kernel = 3,
                                                            .stride = 2,
                                                            .norm = true,
                                                            .activation = Activation::kRelu}));
    // Stride 4 is only a pooling, so its stage has nothing to freeze.
    register_module(block_name(1), std::make_shared<torch::nn::Module>());
    int64_t in = kStemWidth;
    for (size_t stage = 0; stage < stages_.size(); ++stage) {
      stages_[stage] =
          register_module(block_name(stage + 2), std::make_shared<Chain<ShuffleUnit>>());
      for (int unit = 0; unit < kStageUnits[stage]; ++unit) {
        const int64_t out = kStageWidths[stage];
        stages_[stage]->append(std::make_shared<ShuffleUnit>(spec, std::exchange(in, out), out));
      }
    }
  }

  std::vector<Tensor> forward(const Tensor& x) override {
    std::vector<Tensor> maps{stem_->forward(x)};
    maps.push_back(blocks::max_pool(maps.back(), 3, 2, 1));
    for (const auto& stage : stages_) maps.push_back(stage->forward(maps.back()));
    return maps;
  }

  [[nodiscard]] std::vector<int64_t> channels() const override {
    return {kStemWidth, kStemWidth, kStageWidths[0], kStageWidths[1], kStageWidths[2]};
  }

 private:
  std::shared_ptr<Conv> stem_;
  std::array<std::shared_ptr<Chain<ShuffleUnit>>, 3> stages_;
};

}  // namespace

std::shared_ptr<Backbone> make_shufflenet(const ModelSpec& spec) {
  return std::make_shared<ShuffleNet>(spec);
}

}  // namespace maskwright
