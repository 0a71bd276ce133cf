#pragma once

#include <torch/nn/module.h>

#include <maskwright/core/ops/tensors.h>
#include <maskwright/export/prune/selection.h>

/// The parts of pruning that read tensors. `graph` and `map` are of a pass through `model`.
namespace maskwright::pruning {

/// The L2 norm of each filter, with the scale of the BatchNorm after it folded in.
[[nodiscard]] FilterNorms filter_norms(const torch::nn::Module& model, const Graph& graph,
                                       const ChannelMap& map);

/// A channel whose filter is zero still gives a constant, its activated bias. Returns, for each
/// layer, what the constants of its removed inputs added to each output, before any BatchNorm.
/// That is exact for a layer without padding. With padding it is exact away from the border; where
/// it differs between a layer's uses or a transposed convolution's phases, it is their mean.
[[nodiscard]] Tensors removed_constants(const torch::nn::Module& model, const Graph& graph,
                                        const ChannelMap& map, const Kept& kept);

/// The model's tensors without the removed channels, and with `constants` in the biases.
[[nodiscard]] Tensors narrowed_weights(const torch::nn::Module& model, const ChannelMap& map,
                                       const Kept& kept, const Tensors& constants);

}  // namespace maskwright::pruning
