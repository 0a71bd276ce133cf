#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <maskwright/models/graph.h>

namespace maskwright::pruning {

/// A layer with filters, with all its uses taken together. A tie is a set of channels, anywhere in
/// the network, that stay or go together.
struct LayerChannels : Filters {
  std::string name;
  Ties inputs;
  Ties outputs;
  bool gate = false;  // Only scales another layer's channels, so says nothing of their worth.

  /// The size of the weight at these widths.
  [[nodiscard]] int64_t weights(int64_t in, int64_t out) const {
    return (depthwise ? 1 : in / groups) * out * taps;
  }
};

/// Arithmetic that grows with the widths of one input and one output.
struct Work {
  std::string name;
  Ties inputs;
  Ties outputs;
  std::function<int64_t(int64_t in, int64_t out)> multiply_adds;
};

struct ChannelMap {
  std::vector<Ties> values;           // By Graph value; empty for the images.
  std::vector<LayerChannels> layers;  // In the order they first ran.
  std::map<int, size_t> layer_of;     // By Graph value: the layer whose filters made it.
  std::map<std::pair<std::string, int64_t>, Ties> followers;  // By tensor and dimension.
  std::vector<Work> other_work;                               // Beyond that of `layers`.
  std::vector<bool> pinned;                                   // By tie: whether it must stay.
};

/// Follows every channel through a recorded pass. The outputs of `excluded` layers are pinned.
[[nodiscard]] ChannelMap trace_channels(const Graph& graph, const std::set<std::string>& excluded);

/// Ties that may go and that all have the same number of channels in the same layers, so that
/// they can be ranked against each other. Usually: one layer's outputs, or those that meet in adds.
struct Family {
  std::vector<int> ties;
  std::map<int, int> channels;  // By index into ChannelMap::layers: its outputs in each tie.
};

[[nodiscard]] std::vector<Family> find_families(const ChannelMap& map);

}  // namespace maskwright::pruning
