#include <torch/utils.h>

#include <maskwright/models/model.h>

namespace maskwright {

Model::Model(Spec spec, Classes classes)
    : spec(std::move(spec)),
      classes(std::move(classes)),
      backbone(register_module("backbone", make_backbone(this->spec.model))) {}

at::Device Model::device() const { return backbone->parameters().at(0).device(); }

void Model::train(bool on) {
  Module::train(on);
  for (const auto& norm : frozen_norms) norm->eval();
}

Checkpoint to_checkpoint(const Model& model) {
  return {model.spec, model.classes, to_arrays(named_tensors(model))};
}

Tensors named_tensors(const torch::nn::Module& module) {
  Tensors tensors;
  for (const auto& item : module.named_parameters()) tensors[item.key()] = item.value();
  for (const auto& item : module.named_buffers()) tensors[item.key()] = item.value();
  return tensors;
}

void assign_weights(torch::nn::Module& module, const Tensors& weights) {
  const torch::NoGradGuard no_gradient;
  const Tensors own = named_tensors(module);
  for (const auto& [name, weight] : weights) {
    const auto found = own.find(name);
    TORCH_CHECK(found != own.end(), "assign_weights: the model has no tensor ", name);
    const Tensor& tensor = found->second;
    if (tensor.sizes() != weight.sizes()) {
      const auto format =
          weight.dim() == 4 ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous;
      tensor.set_data(at::empty(weight.sizes(), tensor.options(), format));
    }
    tensor.copy_(weight);
  }
}

}  // namespace maskwright
