#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <maskwright/core/checkpoint.h>

namespace maskwright {

struct Dataset;

/// Tells one data set from another, wherever its files lie.
struct Fingerprints {
  uint64_t outline = 0;  // Of the names, and the number of objects in each image.
  uint64_t labels = 0;   // Of every label. 0 where release 0.1, which lacked it, saved the run.

  /// `saved` may lack `labels`.
  [[nodiscard]] bool matches(const Fingerprints& saved) const {
    return outline == saved.outline && (saved.labels == 0 || labels == saved.labels);
  }
};

[[nodiscard]] Fingerprints fingerprints_of(const Dataset& dataset);

/// All that a run remembers beside its tensors. Random draws are keyed by the place in the data, so
/// there is no generator to save.
struct RunState {
  int64_t step = 0;
  int64_t samples = 0;  // Images seen by all ranks: the place in the data.
  int64_t skipped_steps = 0;
  double seconds = 0;  // Over all starts.

  bool unscored = false;  // This step's evaluation is due and has not ended.

  bool own_losses = false;  // A program changed the losses.

  // Scores are the chosen metric, negated where less is better.
  std::optional<double> best_score;
  int64_t best_step = 0;
  std::optional<double> score_to_beat;  // For early stopping.
  int evaluations_without_gain = 0;
  std::map<std::string, double> figures;  // Of the last evaluation.

  std::set<std::string> inherited;  // The keys that the first start filled in, besides `auto`.
  std::vector<uint32_t> trained;    // With a split: SplitHistory::trained.
  Fingerprints train_data, val_data;

  /// Takes note of this step's score. Of equal scores the later is best, as it has trained longer.
  void add_score(double score, double min_gain);
};

/// The state in a checkpoint's notes, and back.
void store_state(const RunState& state, Checkpoint& checkpoint);
[[nodiscard]] RunState stored_state(const Checkpoint& checkpoint,
                                    const std::filesystem::path& file);

/// The same for a checkpoint that may hold weights alone, as the best one does.
[[nodiscard]] std::optional<RunState> noted_state(const Checkpoint& checkpoint,
                                                  const std::filesystem::path& file);

}  // namespace maskwright
