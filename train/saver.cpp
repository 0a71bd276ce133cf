#include <maskwright/core/io/safetensors.h>
#include <maskwright/core/log.h>
#include <maskwright/train/saver.h>
#include <maskwright/train/snapshot.h>

namespace maskwright {

Saver::Saver(Plan& plan, Monitor& monitor)
    : plan_(plan),
      monitor_(monitor),
      writer_(plan.folder, plan.spec.train.keep_checkpoints,
              plan.resumed && plan.resumed->file == plan.folder.last() ? plan.state.step : 0) {}

void Saver::start(Checkpoint snapshot) {
  finish();
  RunState& state = plan_.state;
  if (const std::string name = first_non_finite(snapshot.weights); !name.empty()) {
    throw Diverged(fmt::format(
        "at step {} the weights are no longer finite (in {}), so they are not saved; lower "
        "train.learning_rate",
        state.step, name));
  }
  if (!plan_.val_set) state.best_step = state.step;
  state.seconds = monitor_.seconds();
  store_state(state, snapshot);
  writer_.start(std::move(snapshot), state.step, state.best_step == state.step);
  announces_ = !state.unscored;
}

void Saver::finish() {
  std::optional<int64_t> step;
  try {
    step = writer_.finish();
  } catch (const std::exception& error) {
    log_warning("{}; the last good checkpoint is kept", cause_of(error));
    failed_ = true;
  }
  if (!step) return;
  failed_ = false;
  if (announces_) monitor_.on_checkpoint(*step);
}

void Saver::finish_if_done() {
  if (!writer_.is_busy()) finish();
}

void Saver::rescue(const Model& model, Optimizer& optimizer) {
  try {
    announces_ = false;
    finish();
    optimizer.abandon_step();
    start(take_snapshot(model, optimizer));
    announces_ = false;
    finish();
    check();
    log_warning("stopped and saved at step {}; the same command resumes", plan_.state.step);
  } catch (const std::exception& error) {
    log_warning("the steps since the last checkpoint are lost: {}", cause_of(error));
  }
}

void Saver::check() const {
  if (!failed_) return;
  throw std::runtime_error(fmt::format(
      "step {} could not be saved in {}; mend that, and the same command resumes from the last "
      "good checkpoint",
      plan_.state.step, plan_.folder.path.string()));
}

}  // namespace maskwright
