#pragma once

#include <cstdint>
#include <future>
#include <optional>

#include <maskwright/train/run/run_folder.h>
#include <maskwright/train/run/run_state.h>

namespace maskwright {

/// Writes a run's checkpoints on a thread of its own, one at a time.
class CheckpointWriter {
 public:
  /// `saved_step` is that of the last.safetensors already there, or 0.
  CheckpointWriter(RunFolder folder, int keep, int64_t saved_step);

  /// Starts to replace last.safetensors, and best.safetensors too if `is_best`. The file replaced
  /// joins the `keep` newest in checkpoints/. Call `finish` between two calls.
  void start(Checkpoint checkpoint, int64_t step, bool is_best);

  [[nodiscard]] bool is_busy() const;

  /// Waits for the write in hand and returns its step; nothing if there was none. If it throws, the
  /// files are as they were, and the next write makes up for a best one that was missed.
  std::optional<int64_t> finish();

 private:
  void write(const Checkpoint& checkpoint, int64_t step);

  RunFolder folder_;
  int keep_;
  int64_t saved_step_;
  std::optional<Checkpoint> unwritten_best_;
  std::future<int64_t> job_;  // Last, so that it ends before what it uses.
};

/// Makes best.safetensors and `state`, which is that of `resumed`, agree. The file may be behind,
/// as after a kill; damaged; or ahead, where an earlier checkpoint is resumed.
void mend_best(const RunFolder& folder, const Checkpoint& resumed, RunState& state);

}  // namespace maskwright
