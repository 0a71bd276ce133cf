#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <maskwright/eval/evaluate.h>

namespace maskwright {

/// What one rank predicted: every `ranks`-th of the images, from its own number on.
struct Share {
  int rank = 0;
  int ranks = 1;
  ScoreOptions options;
  Evaluation found;  // Without figures.
};

/// In this machine's byte order: for the ranks of one job, not for keeping.
[[nodiscard]] std::string to_bytes(Share share);
[[nodiscard]] Share share_from_bytes(std::string_view bytes);

/// One rank's part of `evaluate`, as bytes to send to the rank that merges.
[[nodiscard]] std::string evaluate_share(Predictor& predictor, const Dataset& dataset, int rank,
                                         int ranks, const EvaluateOptions& options = {});

/// What `evaluate` gives, from the share of every rank, in any order.
[[nodiscard]] Evaluation merge_shares(const std::vector<std::string>& shares,
                                      const Dataset& dataset);

}  // namespace maskwright
