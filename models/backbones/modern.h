#pragma once

#include <map>
#include <string>

#include <maskwright/models/backbone.h>
#include <maskwright/models/layers/conv.h>

namespace maskwright {

/// By the names that `model.backbone` gives them.
[[nodiscard]] std::map<std::string, BackboneFactory> convnext_factories();
[[nodiscard]] std::map<std::string, BackboneFactory> dinov2_factories();

/// Both families start their weights with this one deviation.
inline std::shared_ptr<Conv> add_small_conv(torch::nn::Module& owner, const std::string& name,
                                            const ConvOptions& options) {
  auto conv = owner.register_module(name, std::make_shared<Conv>(options));
  conv->weight.detach().normal_(0, 0.02);
  return conv;
}

}  // namespace maskwright
