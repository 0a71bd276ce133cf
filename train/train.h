#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include <maskwright/core/spec.h>

namespace maskwright {

/// What a callback is told, each time a line goes to metrics.jsonl.
struct Progress {
  enum class Kind { kTraining, kEvaluation, kCheckpoint };
  Kind kind = Kind::kTraining;
  int64_t step = 0;
  int64_t steps = 0;
  int64_t steps_per_epoch = 0;
  double seconds_left = 0;
  std::map<std::string, double>
      values;  // loss, learning_rate and so on, or an evaluation's figures.
};

struct TrainOptions {
  std::filesystem::path run_dir;  // A folder that already holds this run is resumed.
  int gpus = 1;                   // Above 1, starts that many ranks on this machine.
  std::function<bool(const Progress&)> callback;  // Returning false saves and stops.
};

struct TrainResult {
  int64_t step = 0;
  bool finished = false;  // false after a signal or a callback's stop.
  std::filesystem::path last;
  std::filesystem::path best;
  std::map<std::string, double> figures;  // Of the last evaluation.
};

TrainResult train(const Spec& spec, const TrainOptions& options);

}  // namespace maskwright
