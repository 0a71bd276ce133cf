#pragma once

#include <algorithm>

#include <maskwright/models/op.h>

namespace maskwright {

struct Node {
  std::shared_ptr<const Op> op;
  std::vector<int> inputs;  // Indices into Graph::shapes.
  std::vector<int> outputs;
};

/// What one forward pass did, op by op. Export and pruning read this, so that no network is
/// described twice.
struct Graph {
  Shapes shapes;                                     // Of each value. Value 0 is the input.
  std::vector<Node> nodes;                           // In the order they ran.
  std::vector<std::pair<std::string, int>> outputs;  // What Model::predict returned.

  [[nodiscard]] Shapes shapes_of(const std::vector<int>& values) const {
    Shapes some;
    for (const int value : values) some.push_back(shapes[value]);
    return some;
  }

  /// The node that made a value other than the input.
  [[nodiscard]] const Node& maker_of(int value) const {
    return *std::ranges::find_if(
        nodes, [&](const Node& node) { return std::ranges::count(node.outputs, value) > 0; });
  }
};

}  // namespace maskwright
