#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include <maskwright/core/spec.h>
#include <maskwright/train/run/progress.h>

namespace maskwright {

struct TrainStep;

struct TrainOptions {
  std::filesystem::path run_dir;  // A folder that already holds this run is resumed.
  // Above 1, this process becomes rank 0 and starts the program again, with the same arguments, for
  // each other rank. Those copies end inside their first call of `train`.
  int gpus = 1;
  // Called on rank 0, on the calling thread. Returning false saves and stops.
  std::function<bool(const Progress&)> callback;
  // false installs no signal handler. Your own can then stop the run through the callback.
  bool handle_signals = true;
  // false never starts the program again: `gpus` above 1 is then refused, unless a launcher such as
  // torchrun has started the ranks.
  bool start_ranks = true;
  // May replace, add or remove a pass's losses (models/train_step.h), for `val_loss` too. On a GPU
  // what it queues is captured once and replayed, so it must keep to fixed shapes and read nothing
  // back.
  std::function<void(TrainStep&)> losses;
};

struct TrainResult {
  int64_t step = 0;
  bool finished = false;  // false after a signal or a callback's stop.
  std::filesystem::path last;
  std::filesystem::path best;
  std::map<std::string, double> figures;  // Of the last evaluation.
};

/// Trains `spec`'s task into a run folder. While it runs, SIGINT, SIGTERM and a hang-up save and
/// stop. It leaves signal handlers, LibTorch's flags, its threads and its current stream as they
/// were. Under torchrun or Slurm every rank calls it.
TrainResult train(const Spec& spec, const TrainOptions& options);

}  // namespace maskwright
