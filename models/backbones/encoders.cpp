#include <maskwright/models/backbones/encoders.h>

namespace maskwright {

std::map<std::string, BackboneFactory> encoder_factories() {
  return {{"vgg16", [](const ModelSpec& spec) { return make_vgg(spec, 16); }},
          {"vgg19", [](const ModelSpec& spec) { return make_vgg(spec, 19); }},
          {"vanilla_unet", make_vanilla_unet},
          {"vanilla_unet_dynamic", make_vanilla_unet_dynamic},
          {"efficientnet_b0", make_efficientnet_b0},
          {"shufflenet", make_shufflenet}};
}

}  // namespace maskwright
