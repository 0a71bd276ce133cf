#include <algorithm>
#include <cmath>

#include <maskwright/core/log.h>
#include <maskwright/train/run/log/monitor.h>

namespace maskwright {
namespace {

constexpr int64_t kMaxWarmSteps = 200;

double seconds_since(Monitor::Clock::time_point time) {
  return std::chrono::duration<double>(Monitor::Clock::now() - time).count();
}

/// The few figures that say most, and the chosen one.
std::string headline(const Monitor::Values& figures, const std::string& metric) {
  std::vector<std::string> names{"AP",       "AP50",      "mask_AP",         "mask_AP50",
                                 "mean_iou", "mean_dice", "foreground_dice", "val_loss"};
  if (std::ranges::find(names, metric) == names.end()) names.push_back(metric);
  std::string text;
  for (const std::string& name : names) {
    if (figures.contains(name)) text += fmt::format("  {} {:.4f}", name, figures.at(name));
  }
  return text;
}

}  // namespace

Monitor::Monitor(const Plan& plan, std::function<bool(const Progress&)> callback, int ranks,
                 Clock::time_point started)
    : plan_(plan),
      callback_(std::move(callback)),
      batch_(int64_t{ranks} * *plan.spec.train.batch_size * plan.spec.train.accumulate),
      earlier_seconds_(plan.state.seconds),
      warm_steps_(
          std::clamp<int64_t>((*plan.spec.train.steps - plan.state.step) / 5, 1, kMaxWarmSteps)),
      log_(plan.folder, plan.state.step, plan.spec.train.tensorboard, plan.state.unscored),
      started_(started) {}

double Monitor::seconds() const { return earlier_seconds_ + seconds_since(started_); }

void Monitor::count_time(int64_t steps) {
  const double seconds = seconds_since(mark_);
  mark_ = Clock::now();
  for (Stretch* stretch : {&steady_, &line_, &all_}) {
    if (stretch == &steady_ && all_.steps < warm_steps_) continue;
    stretch->steps += steps;
    stretch->seconds += seconds;
  }
}

double Monitor::images_per_second(const Stretch& stretch) const {
  return static_cast<double>(stretch.steps * batch_) / stretch.seconds;
}

Progress Monitor::progress(Progress::Kind kind, int64_t step, Values values) const {
  const int64_t steps = *plan_.spec.train.steps;
  const Stretch& pace = steady_.steps > 0 ? steady_ : all_;
  const auto images_left = static_cast<double>(std::max<int64_t>(steps - step, 0) * batch_);
  return {.kind = kind,
          .step = step,
          .steps = steps,
          .steps_per_epoch = std::max<int64_t>(1, std::llround(plan_.steps_per_epoch)),
          // The first step alone says nothing about the pace.
          .seconds_left = all_.steps > 1 ? images_left / images_per_second(pace) : 0,
          .values = std::move(values)};
}

void Monitor::notify(const Progress& progress) {
  if (callback_ && !callback_(progress)) wants_stop_ = true;
}

void Monitor::on_step(int64_t step, const Values& means, const Values& latest) {
  count_time(1);
  if (all_.steps == 1) seconds_to_first_step_ = seconds_since(started_);
  for (const auto& [name, value] : means) sums_[name] += value;
  if (!means.empty()) ++summed_steps_;
  if (summed_steps_ == 0) return;

  const TrainSpec& train = plan_.spec.train;
  Values values = latest;
  for (const auto& [name, sum] : sums_) values[name] = sum / static_cast<double>(summed_steps_);
  values["images_per_s"] = images_per_second(line_);
  values["seconds"] = seconds();
  const Progress line = progress(Progress::Kind::kTraining, step, std::move(values));
  bar_.show(line);
  if (step != 1 && step != *train.steps && step % train.log_every != 0) return;

  log_.add("train", step, line.values);
  sums_.clear();
  summed_steps_ = 0;
  line_ = {};
  notify(line);
}

void Monitor::on_evaluation(int64_t step, const Values& figures, bool is_best) {
  log_info("step {}{}{}", step, headline(figures, metric_name(plan_.spec)),
           is_best ? "  (best so far)" : "");
  log_.add("val", step, figures);
  notify(progress(Progress::Kind::kEvaluation, step, figures));
}

void Monitor::on_checkpoint(int64_t step) {
  Progress saved = progress(Progress::Kind::kCheckpoint, step, {});
  saved.checkpoint = plan_.folder.last();
  notify(saved);
}

void Monitor::pause() {
  count_time(0);
  bar_.clear();
}

void Monitor::print_summary(int64_t peak_gpu_bytes) {
  bar_.clear();
  const RunState& state = plan_.state;
  const std::string metric = metric_name(plan_.spec);
  log_info("{} in {}", count_of(state.step, "step"),
           duration_text(all_.steps > 0 ? seconds() : state.seconds));
  if (is_finished(plan_) && state.step < *plan_.spec.train.steps) {
    log_info("  stopped early: {} evaluations in a row without a gain in {}",
             state.evaluations_without_gain, metric);
  }
  if (!state.figures.empty()) log_info("  last    {}", headline(state.figures, metric).substr(2));
  if (state.best_score) {
    log_info("  best    {} {:.4f} at step {}: {}", metric,
             metric == "val_loss" ? -*state.best_score : *state.best_score, state.best_step,
             plan_.folder.best().string());
  }
  if (all_.steps > 0) {
    log_info("  speed   {:.1f} images/s; {:.1f} s to the first step",
             images_per_second(steady_.steps > 0 ? steady_ : all_), seconds_to_first_step_);
  }
  if (peak_gpu_bytes > 0) {
    log_info("  memory  {:.2f} GB on the GPU at most", static_cast<double>(peak_gpu_bytes) / 1e9);
  }
  if (std::filesystem::exists(plan_.folder.report())) {
    log_info("  report  {}", plan_.folder.report().string());
  }
}

}  // namespace maskwright
