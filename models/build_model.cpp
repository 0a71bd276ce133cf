#include <ATen/CPUGeneratorImpl.h>

#include <algorithm>

#include <maskwright/core/io/safetensors.h>
#include <maskwright/core/log.h>
#include <maskwright/core/ops/settings.h>
#include <maskwright/models/layers.h>
#include <maskwright/models/layers/product.h>
#include <maskwright/models/model.h>
#include <maskwright/models/registry.h>
#include <maskwright/models/task_model.h>
#include <maskwright/models/weights/freeze.h>
#include <maskwright/models/widths.h>

namespace maskwright {
namespace {

/// Seeds LibTorch's generator, and hands it back to the program as it was.
class SeededDraws {
 public:
  explicit SeededDraws(uint64_t seed) { generator_.set_current_seed(seed); }
  ~SeededDraws() { generator_.set_state(state_); }
  SeededDraws(const SeededDraws&) = delete;
  SeededDraws& operator=(const SeededDraws&) = delete;

 private:
  at::Generator generator_ = at::detail::getDefaultCPUGenerator();
  Tensor state_ = generator_.get_state();
};

template <typename Kind, typename Visit>
void each_module(torch::nn::Module& root, Visit visit) {
  for (const auto& module : root.modules()) {
    if (auto* found = dynamic_cast<Kind*>(module.get())) visit(*found);
  }
}

// The kernels trust a layer's tensors to agree, and these come from a file.
void check_layers(Model& model) {
  for (const auto& item : model.named_modules()) {
    const auto* layer = dynamic_cast<const Layer*>(item.value().get());
    const auto* conv = dynamic_cast<const Conv*>(layer);
    if (layer == nullptr && dynamic_cast<const BatchNorm*>(item.value().get()) == nullptr) continue;
    const Tensors tensors = named_tensors(*item.value());
    const Tensor& weight = tensors.at("weight");
    const int64_t width = conv != nullptr && conv->options().transposed
                              ? weight.size(1) * conv->options().groups
                              : weight.size(0);
    for (const auto& [name, tensor] : tensors) {
      if (tensor.dim() == 1 && tensor.size(0) != width) {
        refuse("the checkpoint's {}.{} has {} values, but its layer has {} outputs", item.key(),
               name, tensor.size(0), width);
      }
    }
  }
}

}  // namespace

std::shared_ptr<Model> build_model(const Spec& spec, const Classes& classes) {
  honour_cpu_quota();
  const SeededDraws draws(spec.seed);
  std::shared_ptr<Model> model = task<TaskModel>(spec).build(spec, classes);
  freeze(*model);
  if (spec.model.enable_qat) each_module<Layer>(*model, [](Layer& layer) { layer.enable_qat(); });
  return model;
}

std::shared_ptr<Model> load_model(const Checkpoint& checkpoint) {
  if (const std::string name = first_non_finite(checkpoint.weights); !name.empty()) {
    refuse("the checkpoint's weights are not finite (in {}); take an earlier one", name);
  }
  std::shared_ptr<Model> model = [&] {
    // A program's own part may read fresh weights, or count on the seeded draws after them.
    std::optional<BlankWeights> blank;
    if (!has_own_parts) blank.emplace();
    return build_model(checkpoint.spec, checkpoint.classes);
  }();
  const Tensors stored = to_tensors(checkpoint.weights);
  const Tensors own = named_tensors(*model);
  for (const auto& [name, tensor] : own) {
    const auto found = stored.find(name);
    if (found == stored.end() || !is_narrowing(*model, name, found->second, tensor)) {
      refuse(
          "the checkpoint has no tensor {} that fits [{}], which its spec calls for; keys that "
          "change the architecture cannot be overridden after training",
          name, fmt::join(tensor.sizes(), ", "));
    }
  }
  warn_of_ignored("the checkpoint", stored, own);
  Tensors used;
  std::ranges::copy_if(stored, std::inserter(used, used.end()),
                       [&](const auto& item) { return own.contains(item.first); });
  assign_weights(*model, used);
  check_layers(*model);
  model->eval();
  return model;
}

std::shared_ptr<Model> load_model(const std::filesystem::path& file) {
  return load_model(read_checkpoint(file));
}

}  // namespace maskwright
