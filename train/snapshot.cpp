#include <maskwright/train/snapshot.h>

namespace maskwright {
namespace {

// The two sections of Checkpoint::training_state.
const std::string kTrained = "trained.";
const std::string kOptimizer = "optimizer.";

Arrays section(const Checkpoint& snapshot, const std::string& prefix) {
  Arrays found;
  for (const auto& [name, array] : snapshot.training_state) {
    if (name.starts_with(prefix)) found[name.substr(prefix.size())] = array;
  }
  return found;
}

}  // namespace

Tensors scored_weights(const Model& model, const Optimizer& optimizer) {
  Tensors weights = optimizer.average();
  weights.merge(named_tensors(model));
  return weights;
}

Checkpoint take_snapshot(const Model& model, const Optimizer& optimizer) {
  Checkpoint snapshot = to_checkpoint(model);
  for (const auto& [name, average] : to_arrays(optimizer.average())) {
    snapshot.training_state[kTrained + name] = std::exchange(snapshot.weights.at(name), average);
  }
  for (const auto& [name, array] : to_arrays(optimizer.state())) {
    snapshot.training_state[kOptimizer + name] = array;
  }
  return snapshot;
}

std::shared_ptr<Model> restore_model(Checkpoint snapshot, const Spec& spec) {
  snapshot.spec = spec;
  for (const auto& [name, array] : section(snapshot, kTrained)) snapshot.weights[name] = array;
  return load_model(snapshot);
}

void restore_optimizer(const Checkpoint& snapshot, Optimizer& optimizer) {
  optimizer.load_state(to_tensors(section(snapshot, kOptimizer)));
}

}  // namespace maskwright
