#pragma once

#include <set>
#include <string>
#include <vector>

#include <maskwright/models/graph.h>

namespace maskwright::pruning {

/// The layers of `graph` that a user means by `names`: each is a layer's path, the path of a module
/// that holds layers, or TAO's name for a layer. Throws an InputError for one that is none of
/// these.
[[nodiscard]] std::set<std::string> find_layers(const Graph& graph,
                                                const std::vector<std::string>& names);

}  // namespace maskwright::pruning
