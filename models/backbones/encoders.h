#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include <maskwright/models/backbone.h>

namespace maskwright {

/// A backbone that starts at full resolution, as the original UNet does, and so has a map of
/// stride 1 for a decoder to use.
class FullResolutionBackbone : public Backbone {
 public:
  /// Returns maps of strides 1, 2, 4 and so on.
  virtual std::vector<Tensor> levels(const Tensor& x) = 0;

  /// The channels of those maps, as built.
  [[nodiscard]] virtual std::vector<int64_t> level_channels() const = 0;
};

/// VGG of depth 16 or 19, without BatchNorm, as torchvision and timm publish it.
[[nodiscard]] std::shared_ptr<Backbone> make_vgg(const ModelSpec& spec, int depth);

/// The contracting path of Ronneberger et al., padded: five levels of 64 to 1024 channels.
[[nodiscard]] std::shared_ptr<Backbone> make_vanilla_unet(const ModelSpec& spec);

/// TAO's variant: five levels of 32 to 512 channels and a centre of 1024.
[[nodiscard]] std::shared_ptr<Backbone> make_vanilla_unet_dynamic(const ModelSpec& spec);

[[nodiscard]] std::shared_ptr<Backbone> make_efficientnet_b0(const ModelSpec& spec);
[[nodiscard]] std::shared_ptr<Backbone> make_shufflenet(const ModelSpec& spec);

/// All of the above, by the names that `model.backbone` gives them.
[[nodiscard]] std::map<std::string, BackboneFactory> encoder_factories();

}  // namespace maskwright
