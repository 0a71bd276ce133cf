#pragma once

#include <torch/nn/module.h>

#include <functional>
#include <vector>

#include <maskwright/core/ops/tensors.h>
#include <maskwright/models/graph.h>

namespace maskwright {

class Model;

/// Sees each value of a recorded pass as it is made, by its index in Graph::shapes.
using Observer = std::function<void(int value, const Tensor& tensor)>;

/// Runs `model.predict(images)` in eval() mode, without gradients, and returns what its blocks did.
/// Throws an InputError if a tensor that no block made, or that was changed in place, is used.
Graph record(Model& model, const Tensor& images, const Observer& observer = {});

/// The same on one black image of the smallest size that the model takes.
Graph record(Model& model);

[[nodiscard]] bool is_recording();

/// How a block reports itself; does nothing unless this thread is recording.
void record_node(Op op, const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs);

/// A layer's path in the model being recorded; empty when there is none.
[[nodiscard]] std::string recorded_name(const torch::nn::Module& layer);

}  // namespace maskwright
