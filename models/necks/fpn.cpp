#include <torch/utils.h>

#include <cmath>

#include <maskwright/core/log.h>
#include <maskwright/core/ops/graph/streams.h>
#include <maskwright/models/backbones/levels.h>
#include <maskwright/models/blocks.h>
#include <maskwright/models/layers.h>
#include <maskwright/models/layers/joined.h>
#include <maskwright/models/necks/fpn.h>

namespace maskwright {

namespace {

std::shared_ptr<Conv> make_conv(const ModelSpec& spec, int64_t in, int kernel) {
  auto conv =
      std::make_shared<Conv>(ConvOptions{.in = in,
                                         .out = spec.fpn.channels,
                                         .kernel = kernel,
                                         .norm = spec.fpn.norm == Norm::kBatch,
                                         .norm_options = {spec.bn_epsilon, spec.bn_momentum}});
  // No ReLU follows, so these keep the variance of their input.
  const torch::NoGradGuard no_gradient;
  const double bound = std::sqrt(3.0 / static_cast<double>(in * kernel * kernel));
  conv->weight.uniform_(-bound, bound);
  return conv;
}

class Fpn : public Neck {
 public:
  Fpn(const Backbone& backbone, const ModelSpec& spec)
      : spec_(spec.fpn), places_(levels_of(backbone)) {
    const std::vector<int64_t> channels = backbone.channels();
    int64_t width = channels.back();
    for (int level = kTopLevel; level >= spec_.min_level; --level) {
      if (places_.contains(level)) {
        width = channels[places_.at(level)];
      } else if (level < places_.rbegin()->first) {
        const ConvOptions options{
            .in = width,
            .out = std::max<int64_t>(width / 16 * 8, std::min<int64_t>(width, spec_.channels)),
            .kernel = 2,
            .stride = 2,
            .transposed = true,
            .activation = Activation::kGelu};
        growers_[level] =
            register_module(fmt::format("grow{}", level), std::make_shared<Conv>(options));
        width = options.out;
      }
      laterals_[level] =
          register_module(fmt::format("lateral{}", level), make_conv(spec, width, 1));
      if (level > spec_.max_level) continue;
      outputs_[level] =
          register_module(fmt::format("output{}", level), make_conv(spec, spec_.channels, 3));
    }
  }

  std::vector<Tensor> forward(const std::vector<Tensor>& maps) override {
    std::vector<Tensor> levels(std::min(spec_.max_level, kTopLevel) - spec_.min_level + 1);
    // Without gradients the outputs run at once; with them, each hands its input on to be added to.
    const bool in_turn = at::GradMode::is_enabled() || !as_op(*outputs_.begin()->second);
    Tensor map;
    Tensor merged;
    for (int level = kTopLevel; level >= spec_.min_level; --level) {
      map = input_for(level, maps, map);
      TORCH_CHECK(!merged.defined() ||
                      (map.size(2) == 2 * merged.size(2) && map.size(3) == 2 * merged.size(3)),
                  "Mask R-CNN takes images whose sides are multiples of 32");
      Conv& lateral = *laterals_.at(level);
      Conv* output = level <= spec_.max_level ? outputs_.at(level).get() : nullptr;
      const bool finest = level == spec_.min_level;
      merged = merged.defined() ? forward_on_coarser(lateral, map, merged, output, finest)
                                : lateral.forward(map);
      if (output == nullptr) continue;
      Tensor& made = levels[level - spec_.min_level] = merged;
      if (in_turn)
        made = finest ? output->forward(merged) : output->forward_beside_shortcut(merged);
    }
    if (!in_turn) {
      const std::vector<Tensor> inputs = levels;
      ops::at_once(map.device(), static_cast<int>(levels.size()), [&](int i) {
        levels[i] = outputs_.at(spec_.min_level + i)->forward(inputs[i]);
      });
    }
    for (int level = kTopLevel + 1; level <= spec_.max_level; ++level) {
      levels.push_back(blocks::max_pool(levels.back(), 1, 2));
    }
    return levels;
  }

 private:
  Tensor input_for(int level, const std::vector<Tensor>& maps, const Tensor& coarser) {
    if (places_.contains(level)) return maps.at(places_.at(level));
    if (growers_.contains(level)) return growers_.at(level)->forward(coarser);
    const int factor = 1 << (level - places_.rbegin()->first);
    return blocks::max_pool(maps.back(), factor, factor);
  }

  FpnSpec spec_;
  std::map<int, size_t> places_;
  std::map<int, std::shared_ptr<Conv>> growers_, laterals_, outputs_;
};

}  // namespace

bool is_fpn(const Neck& neck) { return dynamic_cast<const Fpn*>(&neck) != nullptr; }

std::shared_ptr<Neck> make_fpn(const Backbone& backbone, const ModelSpec& spec) {
  return std::make_shared<Fpn>(backbone, spec);
}

}  // namespace maskwright
