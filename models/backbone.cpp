#include <bit>
#include <map>

#include <maskwright/core/log.h>
#include <maskwright/models/backbone.h>
#include <maskwright/models/backbones/encoders.h>
#include <maskwright/models/backbones/levels.h>
#include <maskwright/models/backbones/modern.h>
#include <maskwright/models/backbones/resnet.h>
#include <maskwright/models/registry.h>

namespace maskwright {
namespace {

std::map<std::string, BackboneFactory>& registry() {
  static std::map<std::string, BackboneFactory> factories = [] {
    std::map<std::string, BackboneFactory> built_in = encoder_factories();
    built_in.merge(convnext_factories());
    built_in.merge(dinov2_factories());
    for (const int depth : {10, 18, 34, 50, 101}) {
      built_in[fmt::format("resnet{}", depth)] = std::bind_front(make_resnet, depth);
    }
    return built_in;
  }();
  return factories;
}

}  // namespace

std::vector<int> Backbone::strides() const {
  std::vector<int> all{2, 4, 8, 16, 32};
  all.erase(all.begin(), all.end() - std::min(std::ssize(channels()), std::ssize(all)));
  return all;
}

int Backbone::depth_of(const std::string& name) const {
  for (int stage = 1; stage <= 4; ++stage) {
    if (name.starts_with(fmt::format("stage{}.", stage))) return 5 - stage;
  }
  return name.starts_with("stem.") ? 5 : 0;
}

std::map<int, size_t> levels_of(const Backbone& backbone) {
  const std::vector<int> strides = backbone.strides();
  std::map<int, size_t> levels;
  for (const int stride : strides) {
    const int level = std::countr_zero(static_cast<unsigned>(stride));
    if (level >= 1 && level <= kTopLevel && stride == 1 << level)
      levels.emplace(level, levels.size());
  }
  if (levels.empty() || levels.size() != strides.size() ||
      strides.size() != backbone.channels().size() || !std::ranges::is_sorted(strides)) {
    refuse(
        "the backbone has the strides [{}] for {} maps; give one for each, rising, among 2, 4, 8, "
        "16 and 32",
        fmt::join(strides, ", "), backbone.channels().size());
  }
  return levels;
}

std::vector<Tensor> maps_of(Backbone& backbone, const Tensor& x, bool for_fpn) {
  auto* sparing = for_fpn ? dynamic_cast<SparesFinestMap*>(&backbone) : nullptr;
  std::vector<Tensor> maps = sparing != nullptr ? sparing->coarser_maps(x) : backbone.forward(x);
  const std::vector<int> strides = backbone.strides();
  if (maps.size() != strides.size())
    refuse("the backbone gives {} maps, but declares {}", maps.size(), strides.size());
  // Mask R-CNN has never read the first of five, and says itself what is wrong with other sizes.
  const int coarsest = strides.back();
  if (x.size(2) % coarsest != 0 || x.size(3) % coarsest != 0) return maps;
  for (size_t i = maps.size() == kTopLevel ? 1 : 0; i < maps.size(); ++i) {
    if (maps[i].dim() == 4 && maps[i].size(2) * strides[i] == x.size(2) &&
        maps[i].size(3) * strides[i] == x.size(3))
      continue;
    refuse(
        "the backbone's map {} is [{}] for an input of {} x {}, so its stride is not {}; override "
        "Backbone::strides",
        i + 1, fmt::join(maps[i].sizes(), ", "), x.size(2), x.size(3), strides[i]);
  }
  return maps;
}

void register_backbone(const std::string& name, BackboneFactory factory) {
  has_own_parts = true;
  registry()[name] = std::move(factory);
}

std::shared_ptr<Backbone> make_backbone(const ModelSpec& spec) {
  return find_factory(registry(), "model.backbone", spec.backbone)(spec);
}

}  // namespace maskwright
