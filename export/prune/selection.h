#pragma once

#include <vector>

#include <maskwright/export/prune/channels.h>
#include <maskwright/export/prune/prune.h>

namespace maskwright::pruning {

/// For each of ChannelMap::layers, the size of each output's filter.
using FilterNorms = std::vector<std::vector<double>>;

/// By tie: whether it stays.
using Kept = std::vector<bool>;

/// Chooses what stays, by `options.keep` or else by `options.threshold`.
[[nodiscard]] Kept select_channels(const ChannelMap& map, const FilterNorms& norms,
                                   const PruneOptions& options);

/// The places in `ties` that stay, in order.
[[nodiscard]] std::vector<int64_t> kept_places(const Ties& ties, const Kept& kept);

}  // namespace maskwright::pruning
