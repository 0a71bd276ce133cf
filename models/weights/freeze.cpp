#include <maskwright/models/layers/batch_norm.h>
#include <maskwright/models/weights/freeze.h>

namespace maskwright {

namespace {

using Module = torch::nn::Module;

std::vector<std::string> frozen_blocks(const ModelSpec& spec) {
  std::vector<std::string> names;
  for (const int block : spec.freeze_blocks.value_or(
           spec.pretrained != "none" ? std::vector{0, 1} : std::vector<int>{})) {
    names.push_back(block == 0 ? "stem" : "stage" + std::to_string(block));
  }
  return names;
}

/// Ours or LibTorch's.
bool is_batch_norm(const Module& module) {
  return module.named_buffers(/*recurse=*/false).contains("running_mean");
}

void set_trains(const Module& module, bool trains) {
  for (const Tensor& parameter : module.parameters(/*recurse=*/false))
    parameter.set_requires_grad(trains);
}

void freeze_norm(Model& model, const std::shared_ptr<Module>& norm, bool train_affine) {
  if (auto* ours = norm->as<BatchNorm>()) return ours->freeze(train_affine);
  set_trains(*norm, train_affine);
  norm->eval();
  model.frozen_norms.push_back(norm);
}

}  // namespace

void freeze(Model& model) {
  const ModelSpec& spec = model.spec.model;
  if (spec.freeze_bn.value_or(spec.pretrained != "none")) {
    for (const auto& module : model.backbone->modules()) {
      if (is_batch_norm(*module)) freeze_norm(model, module, spec.train_bn_affine);
    }
  }
  const auto parts = model.backbone->named_children();
  for (const std::string& name : frozen_blocks(spec)) {
    if (!parts.contains(name)) continue;
    for (const auto& module : parts[name]->modules()) {
      if (!is_batch_norm(*module)) {
        set_trains(*module, false);
      } else if (spec.freeze_block_bn) {
        freeze_norm(model, module, false);
      }
    }
  }
}

std::vector<std::string> missing_blocks(const Model& model) {
  std::vector<std::string> names = frozen_blocks(model.spec.model);
  std::erase_if(names, [parts = model.backbone->named_children()](const std::string& name) {
    return parts.contains(name);
  });
  return names;
}

}  // namespace maskwright
