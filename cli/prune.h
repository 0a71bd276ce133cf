#pragma once

#include <CLI/CLI.hpp>

#include <maskwright/export/prune/prune.h>

namespace maskwright::cli {

/// Adds TAO's pruning controls to a verb: -pth, -n, -eq, -pg, -nf and -el, and their long forms.
/// What `options` holds now are their defaults; it must outlive the parsing.
void add_prune_controls(CLI::App& app, PruneOptions& options);

}  // namespace maskwright::cli
