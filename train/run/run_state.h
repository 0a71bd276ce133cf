#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include <maskwright/core/checkpoint.h>

namespace maskwright {

struct Dataset;

/// All that a run remembers beside its tensors. Random draws are keyed by the place in the data, so
/// there is no generator to save.
struct RunState {
  int64_t step = 0;
  int64_t samples = 0;  // Images seen by all ranks: the place in the data.
  int64_t skipped_steps = 0;
  double seconds = 0;  // Over all starts.

  // Scores are the chosen metric, negated where less is better.
  std::optional<double> best_score;
  int64_t best_step = 0;
  std::optional<double> score_to_beat;  // For early stopping.
  int evaluations_without_gain = 0;
  std::map<std::string, double> figures;  // Of the last evaluation.

  std::set<std::string> inherited;  // The keys that came from `model.pretrained`.
  uint64_t train_fingerprint = 0;
  uint64_t val_fingerprint = 0;

  /// Takes note of this step's score. Of equal scores the later is best, as it has trained longer.
  void add_score(double score, double min_gain);
};

/// Tells one data set from another, wherever its files lie.
[[nodiscard]] uint64_t fingerprint(const Dataset& dataset);

/// The state in a checkpoint's notes, and back.
void store_state(const RunState& state, Checkpoint& checkpoint);
[[nodiscard]] RunState stored_state(const Checkpoint& checkpoint,
                                    const std::filesystem::path& file);

}  // namespace maskwright
