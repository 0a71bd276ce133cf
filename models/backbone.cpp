#include <map>

#include <maskwright/core/log.h>
#include <maskwright/models/backbone.h>
#include <maskwright/models/backbones/encoders.h>
#include <maskwright/models/backbones/resnet.h>

namespace maskwright {
namespace {

std::map<std::string, BackboneFactory>& registry() {
  static std::map<std::string, BackboneFactory> factories = [] {
    std::map<std::string, BackboneFactory> built_in = encoder_factories();
    for (const int depth : {10, 18, 34, 50, 101}) {
      built_in[fmt::format("resnet{}", depth)] = std::bind_front(make_resnet, depth);
    }
    return built_in;
  }();
  return factories;
}

}  // namespace

void register_backbone(const std::string& name, BackboneFactory factory) {
  registry()[name] = std::move(factory);
}

std::shared_ptr<Backbone> make_backbone(const ModelSpec& spec) {
  const auto found = registry().find(spec.backbone);
  if (found != registry().end()) return found->second(spec);
  std::vector<std::string> names;
  for (const auto& [name, factory] : registry()) names.push_back(name);
  refuse("model.backbone: got '{}', want one of {}", spec.backbone, fmt::join(names, ", "));
}

}  // namespace maskwright
