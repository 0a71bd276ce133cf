#pragma once

#include <functional>
#include <optional>

#include <maskwright/data/dataset.h>
#include <maskwright/train/run/defaults.h>
#include <maskwright/train/run/run_folder.h>
#include <maskwright/train/run/run_state.h>

namespace maskwright {

struct TrainStep;

/// All that is settled before a model is built.
struct Plan {
  RunFolder folder;
  Spec spec;  // With no `auto` left.
  Dataset train_set;
  std::optional<Dataset> val_set;
  double steps_per_epoch = 0;
  RunState state;
  std::optional<RunFolder::Saved> resumed;
  bool handle_signals = true;
  std::function<void(TrainStep&)> change_losses;  // May be empty.
};

/// Reads the data and the folder's last checkpoint, chooses the defaults or takes up those of the
/// earlier start, and refuses whatever is wrong with them. It writes nothing.
[[nodiscard]] Plan make_plan(const Spec& given, const RunFolder& folder, const Machine& machine);

/// Whether the run has done its steps, or has stopped early for good.
[[nodiscard]] bool is_finished(const Plan& plan);

/// The figure that picks the best checkpoint.
[[nodiscard]] std::string metric_name(const Spec& spec);

}  // namespace maskwright
