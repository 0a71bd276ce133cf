#include <ATen/ATen.h>

#include <maskwright/core/log.h>
#include <maskwright/export/prune/weights.h>
#include <maskwright/models/layers.h>
#include <maskwright/models/model.h>

namespace maskwright::pruning {
namespace {

/// A model's layers by their paths.
class Modules {
 public:
  explicit Modules(const torch::nn::Module& model) : modules_(model.named_modules("", false)) {}

  [[nodiscard]] const Layer& layer(const std::string& name) const {
    const auto* found = dynamic_cast<const Layer*>(modules_[name].get());
    if (found == nullptr) refuse("{}: has filters, so it must derive from Layer", name);
    return *found;
  }

 private:
  torch::OrderedDict<std::string, std::shared_ptr<torch::nn::Module>> modules_;
};

/// Any layer's weight as [groups, outputs in a group, inputs in a group, taps].
Tensor by_group(const Tensor& weight, const LayerChannels& layer) {
  const int64_t groups = layer.depthwise ? weight.size(0) : layer.groups;
  const Tensor grouped = weight.reshape({groups, weight.size(0) / groups, weight.size(1), -1});
  return layer.transposed ? grouped.transpose(1, 2) : grouped;
}

/// What a layer's weight makes of inputs that are `constants` everywhere.
Tensor response(const Tensor& weight, const LayerChannels& layer, const Tensor& constants) {
  const Tensor sums = by_group(weight, layer).sum(3);
  return (sums * constants.view({sums.size(0), 1, -1})).sum(2).flatten();
}

/// The factor by which later ops scale each channel of a value, provided that nothing reads it past
/// them.
std::map<int, Tensor> later_scales(const Graph& graph) {
  std::vector<int> readers(graph.shapes.size());
  for (const Node& node : graph.nodes) {
    for (const int value : node.inputs) ++readers[value];
  }
  std::map<int, Tensor> scales;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const auto later = scales.find(node->outputs[0]);
    const Tensor scale = node->op->scale(later == scales.end() ? Tensor() : later->second);
    if (!scale.defined()) continue;
    int64_t offset = 0;
    for (const int value : node->inputs) {
      const int64_t width = graph.shapes[value][1];
      if (readers[value] == 1) scales[value] = scale.narrow(0, offset, width);
      offset += width;
    }
  }
  return scales;
}

Tensor narrowed(const Tensor& tensor, int64_t dim, const Ties& ties, const Kept& kept) {
  // In a grouped weight, the second dimension spans one group, and all groups keep the same places.
  const Ties spanned(ties.begin(), ties.begin() + tensor.size(dim));
  return tensor.index_select(dim, at::tensor(kept_places(spanned, kept), at::kLong));
}

void narrow_norm(Tensors& weights, const std::string& name, const Ties& ties, const Kept& kept) {
  for (const char* part : {".weight", ".bias", ".running_mean", ".running_var"}) {
    Tensor& tensor = weights.at(name + part);
    tensor = narrowed(tensor, 0, ties, kept);
  }
}

}  // namespace

FilterNorms filter_norms(const torch::nn::Module& model, const Graph& graph,
                         const ChannelMap& map) {
  const Modules modules(model);
  Tensors scale_of_layer;
  for (const auto& [value, scale] : later_scales(graph)) {
    if (map.layer_of.contains(value))
      scale_of_layer[map.layers[map.layer_of.at(value)].name] = scale;
  }

  FilterNorms norms;
  for (const LayerChannels& layer : map.layers) {
    const Tensor filters = by_group(modules.layer(layer.name).folded().weight, layer);
    Tensor sizes = filters.to(at::kDouble).square().sum({2, 3}).sqrt().flatten();
    if (scale_of_layer.contains(layer.name)) sizes = sizes * scale_of_layer.at(layer.name);
    if (!sizes.isfinite().all().item<bool>()) {
      refuse("layer {} has weights that are not finite; prune an earlier checkpoint", layer.name);
    }
    sizes = sizes.contiguous();
    norms.emplace_back(sizes.data_ptr<double>(), sizes.data_ptr<double>() + sizes.numel());
  }
  return norms;
}

Tensors removed_constants(const torch::nn::Module& model, const Graph& graph, const ChannelMap& map,
                          const Kept& kept) {
  const Modules modules(model);
  // What each channel would be if the removed filters were zero. Only the removed ones mean
  // anything.
  std::vector<Tensor> values;
  for (const Ties& ties : map.values) values.push_back(at::zeros({std::ssize(ties)}));
  std::map<std::string, std::vector<Tensor>> added;  // By layer and use.
  for (const Node& node : graph.nodes) {
    Constants in;
    for (const int value : node.inputs) in.inputs.push_back(values[value]);
    if (const auto found = map.layer_of.find(node.outputs[0]); found != map.layer_of.end()) {
      const LayerChannels& channels = map.layers[found->second];
      const Layer& layer = modules.layer(channels.name);
      const auto staying = at::tensor(kept_places(map.values[node.inputs[0]], kept), at::kLong);
      const Tensor removed =
          in.inputs[0].index_fill(0, staying, 0) / static_cast<double>(channels.phases);
      added[channels.name].push_back(response(layer.weight, channels, removed));
      const FoldedWeights folded = layer.folded();
      in.filtered = folded.bias + response(folded.weight, channels, removed);
    }
    Tensor& output = values[node.outputs[0]];
    if (const Tensor made = node.op->constants(in); made.defined()) output = made.expand_as(output);
  }
  Tensors means;
  for (const auto& [name, uses] : added) means[name] = at::stack(uses).mean(0);
  return means;
}

Tensors narrowed_weights(const torch::nn::Module& model, const ChannelMap& map, const Kept& kept,
                         const Tensors& constants) {
  Tensors weights = named_tensors(model);
  for (const LayerChannels& layer : map.layers) {
    Tensor& weight = weights.at(layer.name + ".weight");
    weight = narrowed(weight, 0, layer.transposed ? layer.inputs : layer.outputs, kept);
    if (!layer.depthwise) {
      weight = narrowed(weight, 1, layer.transposed ? layer.outputs : layer.inputs, kept);
    }

    const Tensor& constant = constants.at(layer.name);
    if (const auto bias = weights.find(layer.name + ".bias"); bias != weights.end()) {
      bias->second = narrowed(bias->second + constant, 0, layer.outputs, kept);
    } else {
      Tensor& mean = weights.at(layer.name + ".norm.running_mean");
      mean = mean - constant;
      narrow_norm(weights, layer.name + ".norm", layer.outputs, kept);
    }
  }
  for (const auto& [place, ties] : map.followers) {
    const auto& [name, dim] = place;
    const auto found = weights.find(name);
    if (found == weights.end() || found->second.dim() <= dim ||
        found->second.size(dim) != std::ssize(ties)) {
      refuse("{}: is to follow {} channels along dimension {}, but there is no such tensor", name,
             ties.size(), dim);
    }
    found->second = narrowed(found->second, dim, ties, kept);
  }
  return weights;
}

}  // namespace maskwright::pruning
