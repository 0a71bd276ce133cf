#pragma once

#include <cstdint>
#include <future>
#include <optional>

#include <maskwright/train/run/run_folder.h>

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

/// For a `last` that is also the best: writes best.safetensors if the run was killed before it did.
void mend_best(const RunFolder& folder, const Checkpoint& last);

}  // namespace maskwright
