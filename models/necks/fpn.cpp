#include <fmt/format.h>
#include <torch/utils.h>

#include <cmath>

#include <maskwright/models/blocks.h>
#include <maskwright/models/necks/fpn.h>

namespace maskwright {
namespace {

constexpr int kTopLevel = 5;  // Of the backbone, whose map for level L is number L - 1.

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

}  // namespace

Fpn::Fpn(const std::vector<int64_t>& channels, const ModelSpec& spec) : spec_(spec.fpn) {
  for (int level = kTopLevel; level >= spec_.min_level; --level) {
    laterals_[level] = register_module(fmt::format("lateral{}", level),
                                       make_conv(spec, channels.at(level - 1), 1));
    if (level > spec_.max_level) continue;
    outputs_[level] =
        register_module(fmt::format("output{}", level), make_conv(spec, spec_.channels, 3));
  }
}

std::vector<Tensor> Fpn::forward(const std::vector<Tensor>& maps) {
  std::vector<Tensor> levels;
  Tensor merged;
  for (int level = kTopLevel; level >= spec_.min_level; --level) {
    const Tensor& map = maps.at(level - 1);
    TORCH_CHECK(!merged.defined() ||
                    (map.size(2) == 2 * merged.size(2) && map.size(3) == 2 * merged.size(3)),
                "Mask R-CNN takes images whose sides are multiples of 32");
    merged = laterals_.at(level)->forward(
        map, merged.defined() ? blocks::upsample(merged, 2) : Tensor());
    if (level <= spec_.max_level)
      levels.insert(levels.begin(), outputs_.at(level)->forward(merged));
  }
  for (int level = kTopLevel + 1; level <= spec_.max_level; ++level) {
    levels.push_back(blocks::max_pool(levels.back(), 1, 2));
  }
  return levels;
}

}  // namespace maskwright
