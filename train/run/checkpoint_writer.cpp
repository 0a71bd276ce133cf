#include <charconv>
#include <map>

#include <maskwright/core/log.h>
#include <maskwright/train/run/checkpoint_writer.h>

namespace maskwright {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view kPrefix = "step-";

fs::path earlier_file(const RunFolder& folder, int64_t step) {
  return folder.earlier() / fmt::format("{}{:08}.safetensors", kPrefix, step);
}

Checkpoint without_training_state(Checkpoint checkpoint) {
  checkpoint.training_state.clear();
  return checkpoint;
}

/// Removes all but the `keep` newest of the files that we named.
void thin(const RunFolder& folder, int keep) {
  std::map<int64_t, fs::path, std::greater<>> files;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder.earlier(), ignored)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(kPrefix)) continue;
    int64_t step = 0;
    std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), step);
    if (entry.path() == earlier_file(folder, step)) files[step] = entry.path();
  }
  for (const auto& [step, file] : files) {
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
  if (keep_ > 0 && saved_step_ > 0) {
    // A second name costs no time and no space, and last.safetensors is never absent.
    const fs::path earlier = earlier_file(folder_, saved_step_);
    std::error_code error;
    fs::create_directories(folder_.earlier(), error);
    fs::remove(earlier, error);
    fs::create_hard_link(folder_.last(), earlier, error);
    if (error) log_warning("{}: cannot keep it: {}", earlier.string(), error.message());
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

void mend_best(const RunFolder& folder, const Checkpoint& last) {
  if (fs::exists(folder.best()) && read_checkpoint(folder.best()).notes == last.notes) return;
  write_checkpoint(folder.best(), without_training_state(last));
}

}  // namespace maskwright
