#pragma once

#include <maskwright/train/optimizer.h>
#include <maskwright/train/run/checkpoint_writer.h>
#include <maskwright/train/run/log/monitor.h>
#include <maskwright/train/run/plan.h>

namespace maskwright {

class Model;

/// The weights are past saving: a checkpoint of them would only replace a better one.
class Diverged : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Puts a run's checkpoints on the disk while it goes on. Only rank 0 has one.
class Saver {
 public:
  Saver(Plan& plan, Monitor& monitor);

  /// Starts to write `snapshot` with the plan's present state.
  void start(Checkpoint snapshot);

  /// Waits for the write in hand and tells the monitor, unless an evaluation is still due. A
  /// failure only warns: a disk that is full now may have room by the next checkpoint.
  void finish();
  void finish_if_done();

  /// The last thing that a failing run does. It throws nothing, and calls no callback.
  void rescue(const Model& model, Optimizer& optimizer);

  /// Throws if the newest write has failed.
  void check() const;

  /// The training that a kill would lose now.
  [[nodiscard]] double seconds_unsaved() const { return monitor_.seconds() - plan_.state.seconds; }

 private:
  Plan& plan_;
  Monitor& monitor_;
  CheckpointWriter writer_;
  bool announces_ = false;
  bool failed_ = false;
};

}  // namespace maskwright
