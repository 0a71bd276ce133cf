#include <algorithm>
#include <numeric>
#include <stdexcept>

#include <maskwright/export/prune/channels.h>

namespace maskwright::pruning {
namespace {

/// Gives each channel a number and joins the numbers of channels that depend on each other.
/// There is one `visit` for each op, so a new op does not compile until pruning knows it.
class Tracer {
 public:
  explicit Tracer(const Graph& graph) : graph_(graph) {
    map_.values.resize(graph.shapes.size());
    for (const Node& node : graph.nodes) {
      std::visit([&](const auto& op) { visit(op, node); }, node.op);
    }
    for (const auto& [name, value] : graph.outputs) pin(map_.values[value]);
  }

  ChannelMap finish(const std::set<std::string>& excluded) && {
    for (const LayerChannels& layer : map_.layers) {
      if (excluded.contains(layer.name)) pin(layer.outputs);
    }
    for (Ties& ties : map_.values) resolve(ties);
    for (auto& [name, ties] : map_.norms) resolve(ties);
    for (LayerChannels& layer : map_.layers) {
      resolve(layer.inputs);
      resolve(layer.outputs);
    }
    map_.pinned.resize(parents_.size());
    for (const int channel : pins_) map_.pinned[root(channel)] = true;
    return std::move(map_);
  }

 private:
  void visit(const op::Normalize&, const Node& node) {
    output(node) = fresh(output_shape(node)[1]);
    pin(output(node));
  }

  void visit(const op::Conv& conv, const Node& node) {
    LayerChannels& layer = use_layer(conv.layer, node);
    layer.groups = conv.groups;
    layer.depthwise = conv.depthwise;
    layer.transposed = conv.transposed;
    layer.taps = int64_t{conv.kernel} * conv.kernel;
    const auto& swept = conv.transposed ? input_shape(node) : output_shape(node);
    layer.uses += swept[0] * swept[2] * swept[3];
    if (conv.depthwise) {
      join(layer.inputs, layer.outputs);
    } else {
      join_groups(layer.inputs, conv.groups);
      join_groups(layer.outputs, conv.groups);
    }
    if (node.inputs.size() > 1) join(layer.outputs, input(node, 1));
  }

  void visit(const op::Linear& linear, const Node& node) {
    LayerChannels& layer = use_layer(linear.layer, node);
    const auto& shape = input_shape(node);
    layer.taps = std::accumulate(shape.begin() + 2, shape.end(), int64_t{1}, std::multiplies<>());
    layer.uses += shape[0];
  }

  void visit(const op::BatchNorm& norm, const Node& node) {
    join(map_.norms.try_emplace(norm.layer, input(node)).first->second, input(node));
    pass_on(node);
  }

  void visit(const op::Add&, const Node& node) { combine(node); }

  void visit(const op::Multiply&, const Node& node) {
    combine(node);
    const auto producer = producers_.find(node.inputs[1]);
    if (producer != producers_.end()) map_.layers[producer->second].gate = true;
  }

  void visit(const op::Concat&, const Node& node) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      output(node).insert(output(node).end(), input(node, i).begin(), input(node, i).end());
    }
  }

  void visit(const op::Shuffle& shuffle, const Node& node) {
    const Ties& in = input(node);
    join_groups(in, shuffle.groups);
    const size_t size = in.size() / shuffle.groups;
    for (size_t i = 0; i < in.size(); ++i) {
      output(node).push_back(in[i % shuffle.groups * size + i / shuffle.groups]);
    }
  }

  void visit(const op::RoiAlign&, const Node& node) {
    for (size_t level = 1; level + 1 < node.inputs.size(); ++level) {
      join(input(node), input(node, level));
    }
    pass_on(node);
  }

  void visit(const op::Activate&, const Node& node) { pass_on(node); }
  void visit(const op::Pool&, const Node& node) { pass_on(node); }
  void visit(const op::GlobalAveragePool&, const Node& node) { pass_on(node); }
  void visit(const op::Upsample&, const Node& node) { pass_on(node); }
  void visit(const op::Pad&, const Node& node) { pass_on(node); }

  // To these, a channel's place is its meaning.
  void visit(const op::Propose&, const Node& node) { pin_inputs(node); }
  void visit(const op::Detect&, const Node& node) { pin_inputs(node); }
  void visit(const op::SelectClass&, const Node& node) { pin_inputs(node); }
  void visit(const op::Classify&, const Node& node) { pin_inputs(node); }

  LayerChannels& use_layer(const std::string& name, const Node& node) {
    const auto [entry, is_new] = layer_indices_.try_emplace(name, map_.layers.size());
    if (is_new) {
      map_.layers.push_back(
          {.name = name, .inputs = input(node), .outputs = fresh(output_shape(node)[1])});
    }
    LayerChannels& layer = map_.layers[entry->second];
    join(layer.inputs, input(node));
    output(node) = layer.outputs;
    producers_[node.outputs[0]] = entry->second;
    return layer;
  }

  void combine(const Node& node) {
    const Ties& a = input(node, 0);
    const Ties& b = input(node, 1);
    // A single channel that is spread over all the others must stay.
    if (a.size() == b.size()) {
      join(a, b);
    } else {
      pin(a.size() < b.size() ? a : b);
    }
    output(node) = a.size() < b.size() ? b : a;
  }

  void pass_on(const Node& node) { output(node) = input(node); }

  void pin_inputs(const Node& node) {
    for (const int value : node.inputs) pin(map_.values[value]);
  }

  void pin(const Ties& channels) { pins_.insert(pins_.end(), channels.begin(), channels.end()); }

  void join(const Ties& a, const Ties& b) {
    if (a.size() != b.size()) throw std::logic_error("prune: the graph joins unlike widths");
    for (size_t i = 0; i < a.size(); ++i) parents_[root(a[i])] = root(b[i]);
  }

  /// Groups must stay equal in size, so each loses the channels at the same places.
  void join_groups(const Ties& channels, int groups) {
    const auto size = static_cast<ptrdiff_t>(channels.size()) / groups;
    join({channels.begin(), channels.end() - size}, {channels.begin() + size, channels.end()});
  }

  Ties fresh(int64_t count) {
    Ties channels(count);
    std::iota(channels.begin(), channels.end(), static_cast<int>(parents_.size()));
    parents_.insert(parents_.end(), channels.begin(), channels.end());
    return channels;
  }

  int root(int channel) {
    while (parents_[channel] != channel) channel = parents_[channel] = parents_[parents_[channel]];
    return channel;
  }

  void resolve(Ties& channels) {
    for (int& channel : channels) channel = root(channel);
  }

  const Ties& input(const Node& node, size_t i = 0) const { return map_.values[node.inputs[i]]; }
  Ties& output(const Node& node) { return map_.values[node.outputs[0]]; }
  const std::vector<int64_t>& input_shape(const Node& node) const {
    return graph_.shapes[node.inputs[0]];
  }
  const std::vector<int64_t>& output_shape(const Node& node) const {
    return graph_.shapes[node.outputs[0]];
  }

  const Graph& graph_;
  ChannelMap map_;
  std::vector<int> parents_;  // A union-find forest over the channels' numbers.
  std::vector<int> pins_;
  std::map<std::string, size_t> layer_indices_;
  std::map<int, size_t> producers_;  // The layer that made a value.
};

}  // namespace

ChannelMap trace_channels(const Graph& graph, const std::set<std::string>& excluded) {
  return Tracer(graph).finish(excluded);
}

std::vector<Family> find_families(const ChannelMap& map) {
  std::map<int, std::map<int, int>> channels_of_tie;
  for (size_t layer = 0; layer < map.layers.size(); ++layer) {
    for (const int tie : map.layers[layer].outputs) {
      if (!map.pinned[tie]) ++channels_of_tie[tie][static_cast<int>(layer)];
    }
  }
  std::map<std::map<int, int>, std::vector<int>> alike;
  for (const auto& [tie, channels] : channels_of_tie) alike[channels].push_back(tie);

  std::vector<Family> families;
  for (auto& [channels, ties] : alike) families.push_back({std::move(ties), channels});
  return families;
}

}  // namespace maskwright::pruning
