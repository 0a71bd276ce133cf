#pragma once

#include <maskwright/export/prune/prune.h>

namespace maskwright::pruning {

/// `prune` for a share or a threshold, without a word on what it falls short of.
[[nodiscard]] PruneResult cut_channels(const Checkpoint& checkpoint, const PruneOptions& options);

/// Times ever narrower models until one has the rate asked for.
[[nodiscard]] PruneResult cut_for_speed(const Checkpoint& checkpoint, const PruneOptions& options);

}  // namespace maskwright::pruning
