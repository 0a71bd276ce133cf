#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include <maskwright/train/run/log/metrics_log.h>
#include <maskwright/train/run/log/progress_bar.h>
#include <maskwright/train/run/plan.h>

namespace maskwright {

/// Tells the user how a run goes: metrics.jsonl, TensorBoard, the progress bar and the callback.
/// Only rank 0 has one.
class Monitor {
 public:
  using Clock = std::chrono::steady_clock;
  using Values = std::map<std::string, double>;

  /// `started` is when training was asked for.
  Monitor(const Plan& plan, std::function<bool(const Progress&)> callback, int ranks,
          Clock::time_point started);

  /// `means` are averaged over the steps of a line, and empty for a skipped step; of `latest` the
  /// line has the last.
  void on_step(int64_t step, const Values& means, const Values& latest);
  void on_evaluation(int64_t step, const Values& figures, bool is_best);
  void on_predictions(int64_t step, const std::function<cv::Mat()>& draw) {
    log_.add_picture("val/truth_and_prediction", step, draw);
  }
  void on_checkpoint(int64_t step);

  /// The time from here to `resume` does not count against the images a second.
  void pause();
  void resume() { mark_ = Clock::now(); }

  [[nodiscard]] bool wants_stop() const { return wants_stop_; }
  /// Since the run first started, without the time between its starts.
  [[nodiscard]] double seconds() const;

  void print_summary(int64_t peak_gpu_bytes);

 private:
  struct Stretch {
    int64_t steps = 0;
    double seconds = 0;
  };

  void count_time(int64_t steps);
  [[nodiscard]] double images_per_second(const Stretch& stretch) const;
  [[nodiscard]] Progress progress(Progress::Kind kind, int64_t step, Values values) const;
  void notify(const Progress& progress);

  const Plan& plan_;
  std::function<bool(const Progress&)> callback_;
  int64_t batch_;  // The images of a step, on all ranks.
  double earlier_seconds_;
  int64_t warm_steps_;  // This start's first steps, which tune kernels and capture graphs.
  MetricsLog log_;
  ProgressBar bar_;
  Clock::time_point started_;
  Clock::time_point mark_ = Clock::now();
  double seconds_to_first_step_ = 0;
  Stretch all_, steady_, line_;
  Values sums_;
  int64_t summed_steps_ = 0;
  bool wants_stop_ = false;
};

}  // namespace maskwright
