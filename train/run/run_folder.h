#pragma once

#include <filesystem>
#include <optional>

#include <maskwright/core/checkpoint.h>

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

  /// The checkpoint to resume from; none in a new run.
  [[nodiscard]] std::optional<Checkpoint> read_last() const;
};

/// Makes the folder and keeps other runs out of it. The kernel frees the lock however the process
/// ends, so none is ever stale.
class FolderLock {
 public:
  /// Also removes the partial files that a killed run left.
  explicit FolderLock(const std::filesystem::path& folder);
  ~FolderLock();
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

 private:
  int descriptor_ = -1;
};

}  // namespace maskwright
