#include <array>
#include <cmath>

#include <maskwright/core/batch_layout.h>
#include <maskwright/core/log.h>
#include <maskwright/models/backbones/chain.h>
#include <maskwright/models/backbones/encoders.h>
#include <maskwright/models/backbones/levels.h>
#include <maskwright/models/blocks.h>
#include <maskwright/models/unet.h>

namespace maskwright {
namespace {

// At strides 1, 2, 4, 8 and 16. The fine steps are narrow because they cost the most.
constexpr std::array<int64_t, 5> kDecoderWidths{32, 32, 64, 128, 256};

struct StepOptions {
  int64_t in = 0;
  int64_t skip = 0;  // 0 where the backbone has no map of this size.
  int64_t out = 0;
  int up_kernel = 4;
  int convs = 1;
};

std::vector<StepOptions> plan_decoder(const Backbone& backbone) {
  const auto* full = dynamic_cast<const FullResolutionBackbone*>(&backbone);
  std::vector<int64_t> skips;  // By level.
  if (full) {
    skips = full->level_channels();
  } else {
    for (const auto& [level, place] : levels_of(backbone)) {
      skips.resize(level + 1);
      skips[level] = backbone.channels()[place];
    }
  }

  std::vector<StepOptions> steps;
  int64_t in = skips.back();
  for (size_t level = skips.size() - 1; level-- > 0;) {
    // The original's decoder mirrors its encoder.
    steps.push_back(full ? StepOptions{in, skips[level], skips[level], 2, 2}
                         : StepOptions{in, skips[level], kDecoderWidths.at(level)});
    in = steps.back().out;
  }
  return steps;
}

void initialize(Conv& conv, Initializer initializer) {
  const ConvOptions& options = conv.options();
  // Each output of a transposed convolution sees only one tap in stride x stride.
  const double side = options.kernel / static_cast<double>(options.transposed ? options.stride : 1);
  const double fan_in = static_cast<double>(options.in) * side * side;
  const double fan_out = static_cast<double>(options.out) * options.kernel * options.kernel;
  const at::NoGradGuard no_grad;
  if (initializer == Initializer::kHeNormal) {
    conv.weight.normal_(0, std::sqrt(2 / fan_in));
    return;
  }
  const double bound =
      std::sqrt(6 / (initializer == Initializer::kHeUniform ? fan_in : fan_in + fan_out));
  conv.weight.uniform_(-bound, bound);
}

std::shared_ptr<Conv> make_decoder_conv(const ModelSpec& spec, ConvOptions options) {
  options.norm = spec.unet.norm == Norm::kBatch;
  options.activation = Activation::kRelu;
  auto conv = make_conv(spec, options);
  initialize(*conv, spec.unet.initializer);
  return conv;
}

void check_classes(const UnetSpec& spec, size_t classes) {
  if (classes < 2 || classes > kIgnoreLabel) {
    refuse("UNet takes 2 to {} classes, the background among them, but the data has {}",
           kIgnoreLabel, classes);
  }
  if (spec.activation == OutputActivation::kSigmoid && classes != 2) {
    refuse(
        "model.unet.activation is sigmoid, which is for two classes, but the data has {}; use "
        "softmax",
        classes);
  }
  if (!spec.class_weights.empty() && spec.class_weights.size() != classes) {
    refuse(
        "model.unet.class_weights has {} values, but the data has {} classes; give one for "
        "each, the background too",
        spec.class_weights.size(), classes);
  }
}

}  // namespace

class Unet::Step : public torch::nn::Module {
 public:
  Step(const ModelSpec& spec, const StepOptions& options) : has_skip(options.skip > 0) {
    up_ = register_module("up", make_decoder_conv(spec, {.in = options.in,
                                                         .out = options.out,
                                                         .kernel = options.up_kernel,
                                                         .stride = 2,
                                                         .padding = options.up_kernel / 2 - 1,
                                                         .transposed = true}));
    for (int i = 0; i < options.convs; ++i) {
      const int64_t in = options.out + (i == 0 ? options.skip : 0);
      convs_.push_back(
          register_module("conv" + std::to_string(i + 1),
                          make_decoder_conv(spec, {.in = in, .out = options.out, .kernel = 3})));
    }
  }

  Tensor forward(const Tensor& coarse, const Tensor& skip) {
    Tensor x = up_->forward(coarse);
    if (skip.defined()) x = blocks::concat({x, skip});
    for (const auto& conv : convs_) x = conv->forward(x);
    return x;
  }

  const bool has_skip;

 private:
  std::shared_ptr<Conv> up_;
  std::vector<std::shared_ptr<Conv>> convs_;
};

Unet::Unet(Spec spec_to_keep, Classes classes_to_keep)
    : Model(std::move(spec_to_keep), std::move(classes_to_keep)) {
  const UnetSpec& unet = spec.model.unet;
  check_classes(unet, classes.size());

  const auto decoder = register_module("decoder", std::make_shared<torch::nn::Module>());
  const std::vector<StepOptions> plan = plan_decoder(*backbone);
  for (const StepOptions& options : plan) {
    steps_.push_back(decoder->register_module(std::to_string(steps_.size()),
                                              std::make_shared<Step>(spec.model, options)));
  }
  const auto outputs =
      static_cast<int64_t>(unet.activation == OutputActivation::kSigmoid ? 1 : classes.size());
  head_ = register_module("head", make_conv(spec.model, {.in = plan.back().out, .out = outputs}));
  initialize(*head_, unet.initializer);
}

Tensor Unet::forward(const Tensor& images) {
  std::vector<Tensor> maps;
  return forward(images, maps);
}

Tensor Unet::forward(const Tensor& images, std::vector<Tensor>& maps) {
  // Each step doubles exactly, so the input grows to a multiple of the coarsest stride.
  const int64_t stride = int64_t{1} << steps_.size();
  const auto below = static_cast<int>((stride - images.size(1) % stride) % stride);
  const auto right = static_cast<int>((stride - images.size(2) % stride) % stride);
  const bool padded = below > 0 || right > 0;

  Tensor x = blocks::normalize(images, spec.model);
  if (padded) x = blocks::pad(x, 0, right, 0, below);

  auto* full = dynamic_cast<FullResolutionBackbone*>(backbone.get());
  maps = full ? full->levels(x) : maps_of(*backbone, x);
  auto map = maps.rbegin();
  x = *map++;
  for (const auto& step : steps_) x = step->forward(x, step->has_skip ? *map++ : Tensor());

  const Tensor logits = head_->forward(x);
  return padded ? blocks::pad(logits, 0, -right, 0, -below) : logits;
}

Tensors Unet::predict(const Tensor& images) {
  return {{"labels", blocks::classify(forward(images))}};
}

bool Unet::is_class_tensor(const std::string& name) const { return name.starts_with("head."); }

}  // namespace maskwright
