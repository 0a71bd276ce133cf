#pragma once

#include <maskwright/models/backbone.h>

namespace maskwright {

/// Makes Mask R-CNN's pyramid of a backbone's maps. Its tensors are named `fpn.*`.
class Neck : public torch::nn::Module {
 public:
  /// Returns a map of `model.fpn.channels` for each level from `model.fpn.min_level` to
  /// `max_level`. Level L has the stride 2^L.
  virtual std::vector<Tensor> forward(const std::vector<Tensor>& maps) = 0;
};

using NeckFactory = std::function<std::shared_ptr<Neck>(const Backbone&, const ModelSpec&)>;

/// Makes `model.neck: <name>` valid in this process.
void register_neck(const std::string& name, NeckFactory factory);

/// Builds `spec.neck` with fresh weights.
[[nodiscard]] std::shared_ptr<Neck> make_neck(const Backbone& backbone, const ModelSpec& spec);

}  // namespace maskwright
