#include <ATen/ATen.h>

#include <maskwright/core/log.h>
#include <maskwright/export/prune/weights.h>
#include <maskwright/models/blocks.h>
#include <maskwright/models/layers.h>
#include <maskwright/models/model.h>

namespace maskwright::pruning {
namespace {

/// A model's layers by their paths.
class Modules {
 public:
  explicit Modules(const torch::nn::Module& model) : modules_(model.named_modules("", false)) {}

  [[nodiscard]] const Layer& layer(const std::string& name) const {
    return dynamic_cast<const Layer&>(*modules_[name]);
  }
  [[nodiscard]] const BatchNorm& norm(const std::string& name) const {
    return dynamic_cast<const BatchNorm&>(*modules_[name]);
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

Tensor activated(const Tensor& constants, Activation activation) {
  return blocks::activate(constants.view({1, -1, 1, 1}), activation).flatten();
}

/// The factor by which BatchNorms that stand alone scale each channel of a value, provided that
/// nothing reads it past them.
std::map<int, Tensor> later_scales(const Modules& modules, const Graph& graph) {
  std::vector<int> readers(graph.shapes.size());
  for (const Node& node : graph.nodes) {
    for (const int value : node.inputs) ++readers[value];
  }
  std::map<int, Tensor> scales;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    Tensor scale;
    if (const auto* norm = std::get_if<op::BatchNorm>(&node->op)) {
      scale = modules.norm(norm->layer).folded().weight.abs();
    } else if (std::holds_alternative<op::Concat>(node->op) && scales.contains(node->outputs[0])) {
      scale = scales.at(node->outputs[0]);
    } else {
      continue;
    }
    int64_t offset = 0;
    for (const int value : node->inputs) {
      const int64_t width = graph.shapes[value][1];
      if (readers[value] == 1) scales[value] = scale.narrow(0, offset, width);
      offset += width;
    }
  }
  return scales;
}

/// Works out, value by value, what each channel would be if the removed filters were zero.
class ConstantFolder {
 public:
  ConstantFolder(const torch::nn::Module& model, const ChannelMap& map, const Kept& kept)
      : modules_(model), map_(map), kept_(kept), values_(map.values.size()) {
    for (const LayerChannels& layer : map.layers) layers_[layer.name] = &layer;
  }

  Tensors run(const Graph& graph) {
    for (const Node& node : graph.nodes) {
      const Ties& ties = map_.values[node.outputs[0]];
      if (ties.empty()) continue;
      const Tensor constants = std::visit([&](const auto& op) { return visit(op, node); }, node.op);
      values_[node.outputs[0]] = constants.expand({std::ssize(ties)});
    }
    Tensors means;
    for (const auto& [name, uses] : added_) means[name] = at::stack(uses).mean(0);
    return means;
  }

 private:
  Tensor visit(const op::Conv& conv, const Node& node) {
    const double phases = conv.transposed ? conv.stride * conv.stride : 1;
    Tensor sum = apply_layer(conv.layer, removed_input(node) / phases);
    if (node.inputs.size() > 1) sum = sum + input(node, 1);
    return activated(sum, conv.activation);
  }

  Tensor visit(const op::Linear& linear, const Node& node) {
    return activated(apply_layer(linear.layer, removed_input(node)), linear.activation);
  }

  Tensor visit(const op::BatchNorm& norm, const Node& node) {
    const FoldedWeights folded = modules_.norm(norm.layer).folded();
    return activated(input(node) * folded.weight + folded.bias, norm.activation);
  }

  Tensor visit(const op::Activate& activate, const Node& node) {
    return activated(input(node), activate.activation);
  }

  Tensor visit(const op::Shuffle& shuffle, const Node& node) {
    return input(node).reshape({shuffle.groups, -1}).t().flatten();
  }

  Tensor visit(const op::Normalize&, const Node&) { return at::zeros({1}); }
  Tensor visit(const op::Add&, const Node& node) { return input(node) + input(node, 1); }
  Tensor visit(const op::Multiply&, const Node& node) { return input(node) * input(node, 1); }
  Tensor visit(const op::Concat&, const Node& node) { return at::cat(maps(node)); }
  Tensor visit(const op::RoiAlign&, const Node& node) { return at::stack(maps(node)).mean(0); }

  /// Pooling, resizing and padding leave a constant as it is.
  template <typename Other>
  Tensor visit(const Other&, const Node& node) {
    return input(node);
  }

  Tensor apply_layer(const std::string& name, const Tensor& constants) {
    const Layer& layer = modules_.layer(name);
    const LayerChannels& channels = *layers_.at(name);
    added_[name].push_back(response(layer.weight, channels, constants));
    const FoldedWeights folded = layer.folded();
    return folded.bias + response(folded.weight, channels, constants);
  }

  Tensor removed_input(const Node& node) const {
    const auto staying = at::tensor(kept_places(map_.values[node.inputs[0]], kept_), at::kLong);
    return input(node).index_fill(0, staying, 0);
  }

  const Tensor& input(const Node& node, size_t i = 0) const { return values_[node.inputs[i]]; }

  std::vector<Tensor> maps(const Node& node) const {
    std::vector<Tensor> maps;
    for (const int value : node.inputs) {
      if (values_[value].defined()) maps.push_back(values_[value]);
    }
    return maps;
  }

  Modules modules_;
  const ChannelMap& map_;
  const Kept& kept_;
  std::map<std::string, const LayerChannels*> layers_;
  std::vector<Tensor> values_;  // Only the removed channels' entries mean anything.
  std::map<std::string, std::vector<Tensor>> added_;  // By layer and use.
};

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
  const std::map<int, Tensor> scales = later_scales(modules, graph);
  Tensors scale_of_layer;
  for (const Node& node : graph.nodes) {
    const auto* conv = std::get_if<op::Conv>(&node.op);
    if (conv != nullptr && scales.contains(node.outputs[0])) {
      scale_of_layer[conv->layer] = scales.at(node.outputs[0]);
    }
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
  return ConstantFolder(model, map, kept).run(graph);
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
  for (const auto& [name, ties] : map.norms) narrow_norm(weights, name, ties, kept);
  return weights;
}

}  // namespace maskwright::pruning
