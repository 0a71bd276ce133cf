#include <maskwright/models/necks/fpn.h>
#include <maskwright/models/registry.h>

namespace maskwright {

namespace {

std::map<std::string, NeckFactory>& registry() {
  static std::map<std::string, NeckFactory> factories{{"fpn", make_fpn}};
  return factories;
}

}  // namespace

void register_neck(const std::string& name, NeckFactory factory) {
  has_own_parts = true;
  registry()[name] = std::move(factory);
}

std::shared_ptr<Neck> make_neck(const Backbone& backbone, const ModelSpec& spec) {
  return find_factory(registry(), "model.neck", spec.neck)(backbone, spec);
}

}  // namespace maskwright
