#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

namespace maskwright {

/// What a callback is told: a line of metrics.jsonl, or that a checkpoint has reached the disk.
struct Progress {
  enum class Kind { kTraining, kEvaluation, kCheckpoint };
  Kind kind = Kind::kTraining;
  int64_t step = 0;  // Steps done.
  int64_t steps = 0;
  int64_t steps_per_epoch = 0;
  double seconds_left = 0;
  // loss, learning_rate and so on, or an evaluation's figures.
  std::map<std::string, double> values;
  std::filesystem::path checkpoint;  // kCheckpoint: holds `step` until the callback returns.
};

}  // namespace maskwright
