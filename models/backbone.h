#pragma once

#include <torch/nn/module.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <maskwright/core/model_spec.h>
#include <maskwright/core/ops/execution.h>

namespace maskwright {

/// An encoder made of our blocks. `freeze_blocks` finds its parts by their names: the submodules
/// `stem` (block 0) and `stage1` to `stage4`.
class Backbone : public torch::nn::Module {
 public:
  /// x: normalized images [N, C, H, W]. Returns one to five maps, finest first.
  virtual std::vector<Tensor> forward(const Tensor& x) = 0;

  /// The channels of those maps, as built.
  [[nodiscard]] virtual std::vector<int64_t> channels() const = 0;

  /// Their strides, rising, among 2, 4, 8, 16 and 32. By default the last so many of those.
  [[nodiscard]] virtual std::vector<int> strides() const;

  /// The hub name that `pretrained: imagenet` stands for; empty if there is none.
  [[nodiscard]] virtual std::string imagenet_weights() const { return {}; }

  /// The names that published weight files give our tensor `name`, such as "layer1.0.bn1.bias" for
  /// "stage1.0.conv1.norm.bias". Empty for a tensor that they lack. "a+b" joins two along
  /// dimension 0, and dimensions of size 1 may differ.
  [[nodiscard]] virtual std::vector<std::string> published_names(const std::string& name) const {
    return {name};
  }

  /// How many times `train.layer_decay` lowers the rate of our tensor `name`. By default once for
  /// its stage and once for each later one.
  [[nodiscard]] virtual int depth_of(const std::string& name) const;

  /// The backbone that a weights file with these tensors is for, if that is plainly another one.
  [[nodiscard]] virtual std::string published_for(const std::vector<std::string>& /*names*/) const {
    return {};
  }
};

using BackboneFactory = std::function<std::shared_ptr<Backbone>(const ModelSpec&)>;

/// Makes `model.backbone: <name>` valid in this process, for every task.
void register_backbone(const std::string& name, BackboneFactory factory);

/// Builds `spec.backbone` with fresh weights.
[[nodiscard]] std::shared_ptr<Backbone> make_backbone(const ModelSpec& spec);

}  // namespace maskwright
