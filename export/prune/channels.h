#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include <maskwright/models/graph.h>

namespace maskwright::pruning {

/// A tie is a set of channels, anywhere in the network, that stay or go together. This lists the
/// tie of each channel of a map.
using Ties = std::vector<int>;

/// A Conv or a Linear, with all its uses taken together.
struct LayerChannels {
  std::string name;
  Ties inputs;
  Ties outputs;
  int groups = 1;
  bool depthwise = false;
  bool transposed = false;
  bool gate = false;  // Only scales another layer's channels, so says nothing of their worth.
  int64_t taps = 1;   // The weights that join one input to one output.
  int64_t uses = 0;   // How often each weight is multiplied in the recorded pass.

  /// The size of the weight at these widths.
  [[nodiscard]] int64_t weights(int64_t in, int64_t out) const {
    return (depthwise ? 1 : in / groups) * out * taps;
  }
};

struct ChannelMap {
  std::vector<Ties> values;           // By Graph value; empty for boxes, labels and the like.
  std::vector<LayerChannels> layers;  // In the order they first ran.
  std::map<std::string, Ties> norms;  // Each BatchNorm that stands alone.
  std::vector<bool> pinned;           // By tie: whether it must stay.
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
