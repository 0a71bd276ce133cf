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
Graph record(Model& model, const Tensor& images, const Observer& observer = {},
             Tensors* outputs = nullptr);

/// The same for any `pass` through the layers of `module`.
Graph record(torch::nn::Module& module, const Tensor& input,
             const std::function<Tensors(const Tensor&)>& pass, const Observer& observer = {},
             Tensors* outputs = nullptr);

/// The same on one black image of the smallest size that the model takes.
Graph record(Model& model);

/// Runs on that image without recording, which throws if the layers do not fit each other.
void try_out(Model& model);

/// A layer's path in the model being recorded; empty when there is none.
[[nodiscard]] std::string recorded_name(const torch::nn::Module& layer);

}  // namespace maskwright
