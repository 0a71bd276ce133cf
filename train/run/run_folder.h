#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include <maskwright/core/checkpoint.h>
#include <maskwright/core/io/output_guard.h>

namespace maskwright {

/// The files of a run.
struct RunFolder {
  std::filesystem::path path;

  [[nodiscard]] std::filesystem::path spec() const { return path / "spec.yaml"; }
  [[nodiscard]] std::filesystem::path metrics() const { return path / "metrics.jsonl"; }
  [[nodiscard]] std::filesystem::path last() const { return path / "last.safetensors"; }
  [[nodiscard]] std::filesystem::path best() const { return path / "best.safetensors"; }
  [[nodiscard]] std::filesystem::path report() const { return path / "report.html"; }
  [[nodiscard]] std::filesystem::path earlier() const { return path / "checkpoints"; }
  [[nodiscard]] std::filesystem::path tensorboard() const { return path / "tensorboard"; }

  [[nodiscard]] std::filesystem::path earlier(int64_t step) const;

  /// The files in `earlier()` that have our names, newest first.
  [[nodiscard]] std::map<int64_t, std::filesystem::path, std::greater<>> earlier_files() const;

  struct Saved {
    std::filesystem::path file;
    Checkpoint checkpoint;
  };

  /// The newest sound checkpoint to resume from; none in a new run.
  [[nodiscard]] std::optional<Saved> read_last() const;

  /// Refuses if the run would replace what `spec` reads, or a file of the user's.
  void check_files(const Spec& spec) const;

  /// Unless the user has changed the one that is there, or the run reads it.
  void write_spec(const Spec& spec) const;
};

/// Makes the folder and keeps other runs out of it. The kernel frees the lock however the process
/// ends, so none is ever stale.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder);
  ~FolderLock();
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

 private:
  int descriptor_ = -1;
};

}  // namespace maskwright
