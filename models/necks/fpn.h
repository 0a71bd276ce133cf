#pragma once

#include <map>
#include <vector>

#include <maskwright/core/model_spec.h>
#include <maskwright/models/layers.h>

namespace maskwright {

/// A feature pyramid. Its layers are `lateralL` and `outputL`, for level L.
class Fpn : public torch::nn::Module {
 public:
  /// channels: of the backbone's five maps.
  Fpn(const std::vector<int64_t>& channels, const ModelSpec& spec);

  /// Returns a map for each level from min_level to max_level.
  std::vector<Tensor> forward(const std::vector<Tensor>& maps);

 private:
  FpnSpec spec_;
  std::map<int, std::shared_ptr<Conv>> laterals_, outputs_;
};

}  // namespace maskwright
