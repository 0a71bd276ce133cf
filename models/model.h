#pragma once

#include <torch/nn/module.h>

#include <filesystem>
#include <memory>
#include <string>

#include <maskwright/core/checkpoint.h>
#include <maskwright/core/ops/tensors.h>
#include <maskwright/models/backbone.h>

namespace maskwright {

/// A network together with the spec and the classes that it was built for.
class Model : public torch::nn::Module {
 public:
  /// Builds the backbone, as the submodule `backbone`.
  Model(Spec spec, Classes classes);

  /// images: uint8 [N, H, W, C] on the model's device. Returns what Predictor::predict describes.
  /// Call it in eval() mode. Every tensor that it makes comes from a block, so it can be recorded.
  virtual Tensors predict(const Tensor& images) = 0;

  /// Whether the tensor `name` belongs to a layer with an output for each class.
  [[nodiscard]] virtual bool is_class_tensor(const std::string& name) const = 0;

  /// A height and width, as small as can be, at which every layer runs.
  [[nodiscard]] virtual std::array<int64_t, 2> smallest_input() const { return {64, 64}; }

  [[nodiscard]] at::Device device() const;

  /// Stock BatchNorm that is frozen stays in eval() mode.
  void train(bool on = true) override;

  Spec spec;
  Classes classes;
  std::shared_ptr<Backbone> backbone;
  std::vector<std::shared_ptr<torch::nn::Module>> frozen_norms;  // The library's own.
};

/// A model on the CPU with fresh weights drawn from `spec.seed`, frozen as the spec says.
[[nodiscard]] std::shared_ptr<Model> build_model(const Spec& spec, const Classes& classes);

/// Loads what `model.spec.model.pretrained` names: backbone weights, or a checkpoint of ours, whose
/// widths the model takes on. With other classes, the class layers start afresh.
void load_pretrained(Model& model);

/// A checkpoint's model, on the CPU and in eval() mode.
[[nodiscard]] std::shared_ptr<Model> load_model(const Checkpoint& checkpoint);
[[nodiscard]] std::shared_ptr<Model> load_model(const std::filesystem::path& file);

[[nodiscard]] Checkpoint to_checkpoint(const Model& model);

/// Parameters and buffers by name, not copied.
[[nodiscard]] Tensors named_tensors(const torch::nn::Module& module);

/// Copies `weights` into the module's tensors of those names. One of another shape is replaced,
/// which is how layers take on pruned widths; do that before an optimizer has them.
void assign_weights(torch::nn::Module& module, const Tensors& weights);

}  // namespace maskwright
