#include <c10/util/ScopeExit.h>
#include <torch/utils.h>

#include <map>

#include <maskwright/core/log.h>
#include <maskwright/models/model.h>
#include <maskwright/models/recorder.h>

namespace maskwright {
namespace {

class Recording;
thread_local Recording* active = nullptr;

/// While it lives, the model is in eval() mode and this thread's blocks report to it.
class Recording {
 public:
  Recording(torch::nn::Module& model, const Observer& observer)
      : model_(model),
        observer_(observer),
        was_training_(model.is_training()),
        outer_(std::exchange(active, this)) {
    model.eval();
    for (const auto& item : model.named_modules("", /*include_self=*/false)) {
      names_.emplace(item.value().get(), item.key());
    }
  }
  ~Recording() {
    active = outer_;
    model_.train(was_training_);
  }
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  int add(const Tensor& tensor) {
    const int index = static_cast<int>(graph.shapes.size());
    graph.shapes.push_back(tensor.sizes().vec());
    values_.insert_or_assign(tensor.unsafeGetTensorImpl(),
                             Value{index, tensor._version(), WeakTensor(tensor.getIntrusivePtr())});
    if (observer_) observer_(index, tensor);
    return index;
  }

  [[nodiscard]] int find(const Tensor& tensor) const {
    const auto found = values_.find(tensor.unsafeGetTensorImpl());
    if (found != values_.end() && found->second.version == tensor._version())
      return found->second.index;
    refuse(
        "the model uses a tensor [{}] that {}, so it could not be pruned or exported; the last "
        "layer before that was '{}'. Use the library's layers and blocks, report an Op "
        "(models/op.h) for "
        "code of your own, or train with train.exportable: false",
        fmt::join(tensor.sizes(), ", "),
        found == values_.end() ? "no block made" : "was changed in place", last_layer_);
  }

  std::string name(const torch::nn::Module& layer) {
    const auto found = names_.find(&layer);
    if (found == names_.end()) {
      refuse("the layer after '{}' is not part of the model; add it with register_module",
             last_layer_);
    }
    return current_layer_ = found->second;
  }

  void finish_node() { last_layer_ = current_layer_; }

  Graph graph;

 private:
  using WeakTensor = c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;

  struct Value {
    int index;
    int64_t version;
    WeakTensor reservation;  // Keeps the address from being used again, but not the memory.
  };

  torch::nn::Module& model_;
  const Observer& observer_;
  bool was_training_;
  Recording* outer_;
  std::map<const torch::nn::Module*, std::string> names_;
  std::map<const c10::TensorImpl*, Value> values_;
  std::string last_layer_, current_layer_;
};

Tensor smallest_image(const Model& model) {
  const auto [height, width] = model.smallest_input();
  return at::zeros({1, height, width, model.spec.model.input_channels},
                   at::dtype(at::kByte).device(model.device()));
}

}  // namespace

Graph record(torch::nn::Module& module, const Tensor& input,
             const std::function<Tensors(const Tensor&)>& pass, const Observer& observer,
             Tensors* outputs) {
  const torch::NoGradGuard no_gradient;
  Recording recording(module, observer);
  recording.add(input);
  const Tensors made = pass(input);
  for (const auto& [name, tensor] : made)
    recording.graph.outputs.emplace_back(name, recording.find(tensor));
  if (outputs != nullptr) *outputs = made;
  return std::move(recording.graph);
}

Graph record(Model& model, const Tensor& images, const Observer& observer, Tensors* outputs) {
  return record(
      model, images, [&](const Tensor& x) { return model.predict(x); }, observer, outputs);
}

Graph record(Model& model) { return record(model, smallest_image(model)); }

void try_out(Model& model) {
  const torch::NoGradGuard no_gradient;
  const auto restore = c10::make_scope_exit([&, was = model.is_training()] { model.train(was); });
  model.eval();
  model.predict(smallest_image(model));
}

bool is_recording() { return active != nullptr; }

void record_op(std::shared_ptr<const Op> op, const std::vector<Tensor>& inputs,
               const std::vector<Tensor>& outputs) {
  if (active == nullptr) return;
  Node node{std::move(op)};
  for (const Tensor& input : inputs) node.inputs.push_back(active->find(input));
  for (const Tensor& output : outputs) node.outputs.push_back(active->add(output));
  active->graph.nodes.push_back(std::move(node));
  active->finish_node();
}

std::string recorded_name(const torch::nn::Module& layer) {
  return active != nullptr ? active->name(layer) : "";
}

}  // namespace maskwright
