#include <algorithm>
#include <numeric>
#include <stdexcept>

#include <maskwright/core/log.h>
#include <maskwright/export/prune/channels.h>

namespace maskwright::pruning {
namespace {

/// Gives each channel a number and joins the numbers of channels that depend on each other.
class Tracer : Channels {
 public:
  explicit Tracer(const Graph& graph) {
    map_.values.resize(graph.shapes.size());
    for (const Node& node : graph.nodes) {
      node_ = &node;
      input_shapes_ = graph.shapes_of(node.inputs);
      output_shapes_ = graph.shapes_of(node.outputs);
      node.op->prune(*this);
      finish_node();
    }
    for (const auto& [name, value] : graph.outputs) pin(map_.values[value]);
  }

  ChannelMap finish(const std::set<std::string>& excluded) && {
    for (const LayerChannels& layer : map_.layers) {
      if (excluded.contains(layer.name)) pin(layer.outputs);
    }
    for (Ties& ties : map_.values) resolve(ties);
    for (auto& [name, ties] : map_.followers) resolve(ties);
    for (Work& work : map_.other_work) {
      resolve(work.inputs);
      resolve(work.outputs);
    }
    for (LayerChannels& layer : map_.layers) {
      resolve(layer.inputs);
      resolve(layer.outputs);
    }
    map_.pinned.resize(parents_.size());
    for (const int channel : pins_) map_.pinned[root(channel)] = true;
    return std::move(map_);
  }

 private:
  const Shapes& input_shapes() const override { return input_shapes_; }
  const Shapes& output_shapes() const override { return output_shapes_; }
  const Ties& input(size_t i) const override { return map_.values[node_->inputs.at(i)]; }
  Ties& output() override { return map_.values[node_->outputs.at(0)]; }

  void keep_whole() override {
    for (const int value : node_->inputs) pin(map_.values[value]);
  }

  void filters(const Filters& filters) override {
    const auto [entry, is_new] = layer_indices_.try_emplace(owner(), map_.layers.size());
    if (is_new) map_.layers.push_back({filters, owner(), input(0), fresh(output_shapes_[0][1])});
    LayerChannels& layer = map_.layers[entry->second];
    if (!is_new) layer.uses += filters.uses;
    tie(layer.inputs, input(0));
    output() = layer.outputs;
    map_.layer_of[node_->outputs[0]] = entry->second;
    if (filters.depthwise) return tie(layer.inputs, layer.outputs);
    tie_groups(layer.inputs, filters.groups);
    tie_groups(layer.outputs, filters.groups);
  }

  void follow(const std::string& name, int64_t dim) override {
    if (dim != 0 && dim != 1)
      refuse("{}: a tensor can follow channels only along dimension 0 or 1", node_->op->name());
    tie(map_.followers.try_emplace({owner() + "." + name, dim}, input(0)).first->second, input(0));
  }

  void tie(const Ties& a, const Ties& b) override {
    if (a.size() != b.size())
      refuse("{}: ties {} channels to {}", node_->op->name(), a.size(), b.size());
    for (size_t i = 0; i < a.size(); ++i) parents_[root(a[i])] = root(b[i]);
  }

  void tie_groups(const Ties& channels, int64_t groups) override {
    const auto size = std::ssize(channels) / groups;
    tie({channels.begin(), channels.end() - size}, {channels.begin() + size, channels.end()});
  }

  void pin(const Ties& channels) override {
    pins_.insert(pins_.end(), channels.begin(), channels.end());
  }

  void gate(size_t i) override {
    const auto maker = map_.layer_of.find(node_->inputs.at(i));
    if (maker != map_.layer_of.end()) map_.layers[maker->second].gate = true;
  }

  [[nodiscard]] const std::string& owner() const {
    if (node_->op->layer.empty())
      refuse("{}: has tensors, so construct its Op with the module that owns them",
             node_->op->name());
    return node_->op->layer;
  }

  /// An output that the rule said nothing of stays whole.
  void finish_node() {
    for (size_t i = 0; i < output_shapes_.size(); ++i) {
      Ties& ties = map_.values[node_->outputs[i]];
      const int64_t width = output_shapes_[i].size() < 2 ? 0 : output_shapes_[i][1];
      if (ties.empty()) pin(ties = fresh(width));
      if (std::ssize(ties) != width) {
        refuse("{}: its pruning rule gives {} channels, but its output has {}", node_->op->name(),
               ties.size(), width);
      }
    }
    const std::shared_ptr<const Op>& op = node_->op;
    if (op->cost(input_shapes_, output_shapes_) == 0) return;
    const auto cost = [op, inputs = input_shapes_, outputs = output_shapes_](int64_t in,
                                                                             int64_t out) mutable {
      if (in > 0) inputs[0][1] = in;
      if (out > 0) outputs[0][1] = out;
      return op->cost(inputs, outputs);
    };
    map_.other_work.push_back(
        {op->layer.empty() ? op->name() : op->layer, input(0), output(), cost});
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

  const Node* node_ = nullptr;
  Shapes input_shapes_, output_shapes_;
  ChannelMap map_;
  std::vector<int> parents_;  // A union-find forest over the channels' numbers.
  std::vector<int> pins_;
  std::map<std::string, size_t> layer_indices_;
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
