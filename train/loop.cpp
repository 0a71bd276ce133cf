#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include <deque>

#include <maskwright/core/log.h>
#include <maskwright/core/ops/device.h>
#include <maskwright/core/stored_thresholds.h>
#include <maskwright/data/loader.h>
#include <maskwright/train/loop.h>
#include <maskwright/train/run/schedule.h>
#include <maskwright/train/run/signals.h>
#include <maskwright/train/saver.h>
#include <maskwright/train/snapshot.h>
#include <maskwright/train/stepper.h>
#include <maskwright/train/validator.h>

namespace maskwright {
namespace {

/// A step that is queued, but whose result has not been looked at.
struct QueuedStep {
  int64_t step = 0;
  double learning_rate = 0;
  std::vector<int> images;
  std::future<StepResult> result;
};

enum Wish : int64_t { kGoOn, kStop, kGiveUp };

// A GPU evaluates before it writes a checkpoint, unless more than this is at stake.
constexpr double kSecondsWorthSaving = 60;

/// Pads the batch to the largest shapes that any rank has, since NCCL wants all ranks to capture
/// and replay their graphs together. The same message finds the strongest of their wishes.
Wish agree(Group& group, Arrays& batch, Wish wish) {
  constexpr size_t kLength = 64;  // Fixed, since a rank that gives up has no batch.
  std::vector<int64_t> message{wish};
  for (const auto& [name, array] : batch) {
    message.insert(message.end(), array.shape.begin(), array.shape.end());
  }
  TORCH_CHECK(message.size() <= kLength, "a batch has too many arrays");
  message.resize(kLength);
  message = group.largest(std::move(message));
  auto next = message.begin() + 1;
  for (auto& [name, array] : batch) {
    const std::vector<int64_t> shape(next, next + std::ssize(array.shape));
    next += std::ssize(shape);
    if (shape == array.shape) continue;
    std::vector<int64_t> padding;
    for (size_t i = shape.size(); i-- > 0;) {
      padding.insert(padding.end(), {0, shape[i] - array.shape[i]});
    }
    array = to_array(at::constant_pad_nd(to_tensor(array), padding));
  }
  return static_cast<Wish>(message[0]);
}

int64_t checkpoint_period(const Plan& plan) {
  const TrainSpec& train = plan.spec.train;
  if (!train.checkpoint_every_epochs) return train.checkpoint_every;
  return std::max<int64_t>(1, std::llround(*train.checkpoint_every_epochs * plan.steps_per_epoch));
}

LoaderOptions loader_options(const Plan& plan, const Ranks& ranks, at::Device device) {
  const int batch_size = *plan.spec.train.batch_size;
  const int64_t all = int64_t{batch_size} * ranks.size;
  return {.batch_size = batch_size,
          .rank = ranks.rank,
          .ranks = ranks.size,
          .first_batch = (plan.state.samples + all - 1) / all,
          .allocator = host_allocator(device)};
}

class Loop {
 public:
  Loop(Plan& plan, Model& model, Model* teacher, Group& group, Monitor* monitor)
      : plan_(plan),
        train_(plan.spec.train),
        state_(plan.state),
        model_(model),
        group_(group),
        monitor_(monitor),
        loader_(plan.spec, plan.train_set, loader_options(plan, group.ranks(), model.device())),
        stepper_(model, teacher, &group, plan.change_losses),
        validator_(plan, group),
        saved_step_(state_.step) {
    if (monitor != nullptr) saver_.emplace(plan, *monitor);
    if (plan.resumed) restore_optimizer(plan.resumed->checkpoint, stepper_.optimizer());
    plan.resumed.reset();
  }

  void run() {
    const bool gpu = model_.device().is_cuda();
    if (gpu && loader_.canvases().size() > 1) stepper_.rehearse(loader_.largest_batch().arrays);
    std::optional<StopSignals> signals;
    if (plan_.handle_signals) signals.emplace();
    try {
      take_steps();
    } catch (const Diverged&) {
      throw;
    } catch (...) {
      // Once a rank has died, NCCL's sums are wrong, and they may have reached the weights.
      const bool sound = !gpu || group_.ranks().size == 1;
      if (saver_ && sound && saved_step_ != state_.step)
        saver_->rescue(model_, stepper_.optimizer());
      throw;
    }
    if (saver_) saver_->check();
    warn_of_losses();
    // This also waits for every rank, as a launcher may end them all once the first has exited.
    for (const std::string& fault : group_.gather(data_fault_)) {
      if (fault.empty()) continue;
      if (state_.step == 0) throw InputError(fault);
      refuse("{}. Stopped and saved at step {}; the same command resumes", fault, state_.step);
    }
  }

 private:
  void take_steps() {
    if (monitor_ != nullptr) monitor_->resume();
    if (state_.unscored) take_stock();
    const auto is_due = [&](int64_t period) { return period > 0 && state_.step % period == 0; };
    while (!is_finished(plan_) && queue_step()) {
      state_.unscored = is_finished(plan_) || (plan_.val_set && is_due(*train_.evaluate_every));
      collect(model_.device().is_cuda() ? 2 : 0);  // Those are done, so the GPU never runs dry.
      if (state_.unscored || is_due(checkpoint_period(plan_))) take_stock();
      if (saver_) saver_->finish_if_done();
    }
    if (saved_step_ != state_.step) take_stock();
    if (saver_) saver_->finish();
  }

  Wish next_batch(Batch& batch) {
    const bool stop = (plan_.handle_signals && StopSignals::received()) ||
                      (monitor_ != nullptr && monitor_->wants_stop());
    try {
      batch = loader_.next();
    } catch (const InputError& error) {
      data_fault_ = error.what();
    }
    return agree(group_, batch.arrays, !data_fault_.empty() ? kGiveUp : stop ? kStop : kGoOn);
  }

  /// Returns false instead if any rank has been asked to stop, or has lost its images.
  bool queue_step() {
    QueuedStep queued{.step = state_.step + 1,
                      .learning_rate = learning_rate_at(train_, state_.step)};
    int64_t batches = 0;
    for (int part = 1; part <= train_.accumulate; ++part) {
      Batch batch;
      const Wish wish = next_batch(batch);
      if (wish == kGiveUp && part > 1) stepper_.optimizer().abandon_step();
      if (wish == kGiveUp || (wish == kStop && part == 1)) return false;
      queued.images.insert(queued.images.end(), batch.images.begin(), batch.images.end());
      if (part < train_.accumulate) {
        stepper_.accumulate(batch.arrays);
      } else {
        queued.result = stepper_.step(batch.arrays, queued.learning_rate);
      }
      batches = batch.index + 1;
    }
    state_.samples = batches * *train_.batch_size * group_.ranks().size;
    ++state_.step;
    queue_.push_back(std::move(queued));
    return true;
  }

  /// Looks at all results but the newest `left`.
  void collect(size_t left) {
    for (; queue_.size() > left; queue_.pop_front()) {
      QueuedStep& queued = queue_.front();
      const StepResult result = queued.result.get();
      state_.skipped_steps += result.skipped ? 1 : 0;
      bad_steps_ = result.skipped ? bad_steps_ + 1 : 0;
      if (result.skipped && bad_steps_ >= train_.max_bad_steps) give_up(queued, result);
      if (monitor_ == nullptr) continue;

      Monitor::Values means;
      if (!result.skipped) {
        means = result.losses;
        means.insert({{"loss", result.loss}, {"gradient_norm", result.gradient_norm}});
      }
      Monitor::Values latest{{"learning_rate", queued.learning_rate}};
      if (state_.skipped_steps > 0) {
        latest["skipped_steps"] = static_cast<double>(state_.skipped_steps);
      }
      if (loader_.unreadable_images() > 0) {
        latest["unreadable_images"] = static_cast<double>(loader_.unreadable_images());
      }
      monitor_->on_step(queued.step, means, latest);
    }
  }

  [[noreturn]] void give_up(const QueuedStep& queued, const StepResult& result) {
    std::vector<std::string> faults;
    for (const auto& [name, loss] : result.losses) {
      if (!std::isfinite(loss)) faults.push_back(fmt::format("{} was {}", name, loss));
    }
    if (faults.empty()) faults.emplace_back("the losses were finite, but a gradient was not");
    std::vector<std::string> names;
    for (const int image : queued.images) names.push_back(plan_.train_set.images[image].name);
    const auto all_names = group_.gather(fmt::format("{}", fmt::join(names, ", ")));
    throw Diverged(fmt::format(
        "{} steps in a row were not finite, so none of them reached the weights. At step {}, {}, "
        "on these images: {}. Check them with `maskwright check`, or lower train.learning_rate "
        "(now {:.3g})",
        bad_steps_, queued.step, fmt::join(faults, ", "), fmt::join(all_names, ", "),
        queued.learning_rate));
  }

  /// Lets the device catch up, evaluates if that is due, and starts to write a checkpoint.
  void take_stock() {
    collect(0);
    if (monitor_ != nullptr) monitor_->pause();
    std::optional<Checkpoint> snapshot;
    const auto take = [&] {
      if (!saver_ || snapshot) return;
      saver_->finish();  // Frees the memory of the one before.
      snapshot = take_snapshot(model_, stepper_.optimizer());
    };
    take();
    group_.barrier();  // Had a rank died, the last sums would be wrong and this would throw.
    if (state_.unscored) {
      // Evaluating takes memory and time, so it is where a run is most likely to be killed.
      if (saver_ && saved_step_ != state_.step &&
          (model_.device().is_cpu() || saver_->seconds_unsaved() > kSecondsWorthSaving)) {
        saver_->start(*std::exchange(snapshot, {}));
        saver_->finish();
        saved_step_ = state_.step;
      }
      const bool scored = evaluate();
      state_.unscored = false;
      take();
      if (scored && saver_) store_thresholds(validator_.thresholds(), *snapshot);
    }
    if (saver_) saver_->start(std::move(*snapshot));
    saved_step_ = state_.step;
    if (monitor_ != nullptr) monitor_->resume();
  }

  /// False if the weights could not be scored.
  bool evaluate() {
    stepper_.drop_graphs();  // Or evaluating would need its memory on top of a step's.
    const std::optional<Monitor::Values> scored = validator_.score(model_, stepper_.optimizer());
    if (!scored) {
      state_.figures.clear();
      if (!state_.best_score) state_.best_step = state_.step;
      return false;
    }
    if (plan_.val_set) {
      const Monitor::Values& figures = *scored;
      const std::string metric = metric_name(plan_.spec);
      const double value = figures.contains(metric) ? figures.at(metric) : NAN;
      state_.figures = figures;
      state_.add_score(metric == "val_loss" ? -value : value, train_.early_stop.min_gain);
      if (!state_.best_score) state_.best_step = state_.step;
      if (monitor_ != nullptr) {
        monitor_->on_evaluation(state_.step, figures, state_.best_step == state_.step);
      }
    }
    if (monitor_ == nullptr) return true;
    validator_.write_report(monitor_->seconds());
    monitor_->on_predictions(state_.step, [&] { return validator_.draw_predictions(); });
    return true;
  }

  void warn_of_losses() const {
    if (monitor_ != nullptr && state_.skipped_steps > 0) {
      log_warning("{} steps were skipped, as a loss or a gradient was not finite",
                  state_.skipped_steps);
    }
    if (loader_.unreadable_images() > 0) {
      log_warning("{} images could not be read during the run, and others took their place",
                  loader_.unreadable_images());
    }
  }

  Plan& plan_;
  const TrainSpec& train_;
  RunState& state_;
  Model& model_;
  Group& group_;
  Monitor* monitor_;
  Loader loader_;
  Stepper stepper_;
  Validator validator_;
  std::optional<Saver> saver_;
  std::deque<QueuedStep> queue_;
  int64_t saved_step_;
  int bad_steps_ = 0;
  std::string data_fault_;  // Why this rank's loader has given up.
};

}  // namespace

void run_loop(Plan& plan, Model& model, Model* teacher, Group& group, Monitor* monitor) {
  Loop(plan, model, teacher, group, monitor).run();
}

}  // namespace maskwright
