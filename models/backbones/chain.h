#pragma once

#include <torch/nn/module.h>

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <maskwright/core/model_spec.h>
#include <maskwright/models/layers.h>

namespace maskwright {

/// Units that run one after another, as the submodules "0", "1" and so on.
template <typename Unit>
class Chain : public torch::nn::Module {
 public:
  void append(std::shared_ptr<Unit> unit) {
    units_.push_back(register_module(std::to_string(units_.size()), std::move(unit)));
  }

  Tensor forward(Tensor x) {
    for (const auto& unit : units_) x = unit->forward(x);
    return x;
  }

 private:
  std::vector<std::shared_ptr<Unit>> units_;
};

/// The name by which `freeze_blocks` finds a backbone's block.
inline std::string block_name(size_t block) {
  return block == 0 ? "stem" : "stage" + std::to_string(block);
}

/// A convolution whose BatchNorm, if it has one, follows the spec.
inline std::shared_ptr<Conv> make_conv(const ModelSpec& spec, ConvOptions options) {
  options.norm_options = {.epsilon = spec.bn_epsilon, .momentum = spec.bn_momentum};
  return std::make_shared<Conv>(options);
}

}  // namespace maskwright
