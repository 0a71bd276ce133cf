
#include <maskwright/core/io/files.h>
#include <maskwright/core/io/safetensors.h>
#include <maskwright/core/log.h>
#include <maskwright/train/run/checkpoint_writer.h>

namespace maskwright {
namespace fs = std::filesystem;
namespace {

Checkpoint without_training_state(Checkpoint checkpoint) {
  checkpoint.training_state.clear();
  return checkpoint;
}

/// Removes all but the `keep` newest of the files that we named.
void thin(const RunFolder& folder, int keep) {
  std::error_code ignored;
  for (const auto& [step, file] : folder.earlier_files()) {
    if (keep-- <= 0) fs::remove(file, ignored);
  }
}

}  // namespace

CheckpointWriter::CheckpointWriter(RunFolder folder, int keep, int64_t saved_step)
    : folder_(std::move(folder)), keep_(keep), saved_step_(saved_step) {}

void CheckpointWriter::start(Checkpoint checkpoint, int64_t step, bool is_best) {
  if (is_best) unwritten_best_ = without_training_state(checkpoint);
  job_ = std::async(std::launch::async, [this, step, saved = std::move(checkpoint)]() mutable {
    write(std::exchange(saved, {}), step);  // Frees the memory now, not when the job is collected.
    return step;
  });
}

void CheckpointWriter::write(const Checkpoint& checkpoint, int64_t step) {
  if (keep_ > 0 && saved_step_ > 0 && saved_step_ != step) {
    // A second name costs no time and no space, and last.safetensors is never absent.
    try {
      link_file(folder_.last(), folder_.earlier(saved_step_));
    } catch (const std::exception& error) {
      log_warning("{}; that earlier checkpoint is not kept", error.what());
    }
  }
  thin(folder_, keep_);
  // last first: a run killed between the two finds the best weights there when it resumes.
  write_checkpoint(folder_.last(), checkpoint);
  saved_step_ = step;
  if (unwritten_best_) write_checkpoint(folder_.best(), *unwritten_best_);
  unwritten_best_.reset();
}

bool CheckpointWriter::is_busy() const {
  return job_.valid() && job_.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
}

std::optional<int64_t> CheckpointWriter::finish() {
  if (!job_.valid()) return std::nullopt;
  return job_.get();
}

void mend_best(const RunFolder& folder, const Checkpoint& resumed, RunState& state) {
  try {
    const Checkpoint best =
        fs::exists(folder.best()) ? read_checkpoint(folder.best()) : Checkpoint();
    if (best.notes == resumed.notes) return;
    const std::optional<RunState> noted = noted_state(best, folder.best());
    if (noted && noted->step > state.step) {
      if (!state.val_data.matches(noted->val_data)) return;
      state.best_score = noted->best_score;
      state.best_step = noted->best_step;
      return;
    }
  } catch (const DamagedFile& fault) {
    log_warning("{}; the weights of step {} take its place", fault.what(), state.step);
    if (state.best_step != state.step) state.best_score.reset();
    state.best_step = state.step;
  }
  if (state.best_step == state.step)
    write_checkpoint(folder.best(), without_training_state(resumed));
}

}  // namespace maskwright
