// VGG and the vanilla UNets: runs of 3x3 convolutions with a pooling between them.
#include <fmt/format.h>

#include <array>

#include <maskwright/models/backbones/chain.h>
#include <maskwright/models/backbones/encoders.h>
#include <maskwright/models/blocks.h>

namespace maskwright {
namespace {

struct PlainOptions {
  std::array<int64_t, 5> widths{};
  std::array<int, 5> convs{2, 2, 2, 2, 2};
  int64_t centre = 0;  // The width of two more convolutions at stride 32; 0 for none.
  bool norm = false;
  bool pool_last = true;  // Whether a decoder starts at stride 32.
  std::string imagenet_weights;
};

Tensor halve(const Tensor& x) { return blocks::max_pool(x, 2, 2); }

class PlainEncoder : public FullResolutionBackbone {
 public:
  PlainEncoder(const ModelSpec& spec, PlainOptions options) : options_(std::move(options)) {
    int64_t in = spec.input_channels;
    const auto make_run = [&](int64_t width, int convs) {
      auto run = std::make_shared<Chain<Conv>>();
      for (int i = 0; i < convs; ++i) {
        run->append(make_conv(spec, {.in = std::exchange(in, width),
                                     .out = width,
                                     .kernel = 3,
                                     .norm = options_.norm,
                                     .activation = Activation::kRelu}));
      }
      return run;
    };
    for (size_t block = 0; block < options_.widths.size(); ++block) {
      runs_.push_back(register_module(block_name(block),
                                      make_run(options_.widths[block], options_.convs[block])));
    }
    if (options_.centre > 0) {
      centre_ = runs_.back()->register_module("centre", make_run(options_.centre, 2));
    }
  }

  std::vector<Tensor> forward(const Tensor& x) override {
    std::vector<Tensor> maps;
    for (const auto& run : runs_) {
      maps.push_back(halve(run->forward(maps.empty() ? x : maps.back())));
    }
    if (centre_) maps.back() = centre_->forward(maps.back());
    return maps;
  }

  std::vector<Tensor> levels(const Tensor& x) override {
    std::vector<Tensor> maps;
    for (const auto& run : runs_) {
      maps.push_back(run->forward(maps.empty() ? x : halve(maps.back())));
    }
    if (options_.pool_last) maps.push_back(halve(maps.back()));
    if (centre_) maps.back() = centre_->forward(maps.back());
    return maps;
  }

  [[nodiscard]] std::vector<int64_t> channels() const override {
    std::vector<int64_t> widths(options_.widths.begin(), options_.widths.end());
    if (centre_) widths.back() = options_.centre;
    return widths;
  }

  [[nodiscard]] std::vector<int64_t> level_channels() const override {
    std::vector<int64_t> widths(options_.widths.begin(), options_.widths.end());
    if (options_.pool_last) widths.push_back(channels().back());
    return widths;
  }

  [[nodiscard]] std::string imagenet_weights() const override { return options_.imagenet_weights; }

  [[nodiscard]] std::vector<std::string> published_names(const std::string& name) const override {
    if (options_.imagenet_weights.empty()) return {name};
    // VGG is published as one list, in which each ReLU and each pooling takes a place too.
    int place = 0;
    for (size_t block = 0; block < runs_.size(); ++block, ++place) {
      for (int conv = 0; conv < options_.convs[block]; ++conv, place += 2) {
        for (const char* tensor : {"weight", "bias"}) {
          if (name == fmt::format("{}.{}.{}", block_name(block), conv, tensor)) {
            return {fmt::format("features.{}.{}", place, tensor)};
          }
        }
      }
    }
    return {};
  }

 private:
  PlainOptions options_;
  std::vector<std::shared_ptr<Chain<Conv>>> runs_;
  std::shared_ptr<Chain<Conv>> centre_;
};

}  // namespace

std::shared_ptr<Backbone> make_vgg(const ModelSpec& spec, int depth) {
  const int deep = depth == 19 ? 4 : 3;
  return std::make_shared<PlainEncoder>(
      spec, PlainOptions{.widths = {64, 128, 256, 512, 512},
                         .convs = {2, 2, deep, deep, deep},
                         .imagenet_weights = fmt::format("timm/vgg{}.tv_in1k", depth)});
}

std::shared_ptr<Backbone> make_vanilla_unet(const ModelSpec& spec) {
  return std::make_shared<PlainEncoder>(spec, PlainOptions{.widths = {64, 128, 256, 512, 1024},
                                                           .norm = spec.unet.norm == Norm::kBatch,
                                                           .pool_last = false});
}

std::shared_ptr<Backbone> make_vanilla_unet_dynamic(const ModelSpec& spec) {
  return std::make_shared<PlainEncoder>(spec, PlainOptions{.widths = {32, 64, 128, 256, 512},
                                                           .centre = 1024,
                                                           .norm = spec.unet.norm == Norm::kBatch});
}

}  // namespace maskwright
