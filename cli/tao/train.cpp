#include <chrono>
#include <cmath>

#include <maskwright/cli/tao/verb.h>
#include <maskwright/core/checkpoint.h>
#include <maskwright/core/io/files.h>
#include <maskwright/core/io/output_guard.h>
#include <maskwright/core/log.h>
#include <maskwright/train/run/ranks.h>
#include <maskwright/train/train.h>

namespace maskwright::cli::tao {
namespace fs = std::filesystem;
namespace {

struct Flags : Verb {
  std::string pretrained;
  std::string model_name = "model";
};

constexpr const char* kMonitor = "monitor.json";

/// A model that TAO itself trained has such a name too.
bool is_our_model(std::string_view contents) {
  return contents.size() > 8 && contents[8] == '{' &&
         contents.find(R"("maskwright_version")") != std::string_view::npos;
}

/// Turns the trainer's progress into TAO's status lines and checkpoint names.
class EpochReporter {
 public:
  EpochReporter(const Flags& flags, const TrainSpec& train, StatusLog& status, OutputGuard& guard)
      : flags_(flags), train_(train), status_(status), guard_(guard) {}

  void on_progress(const Progress& progress) {
    if (progress.kind == Progress::Kind::kTraining) on_training(progress);
    if (progress.kind == Progress::Kind::kCheckpoint) on_checkpoint(progress);
    if (progress.kind == Progress::Kind::kEvaluation && !flags_.is_unet()) {
      for (const auto& [name, value] : progress.values) {
        if (name != "val_loss") status_.kpi[name] = 100 * value;
      }
      status_.write("RUNNING", "Evaluation metrics generated.");
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] double epoch_steps(const Progress& progress) const {
    if (train_.examples_per_epoch > 0 && train_.batch_size) {
      return std::ceil(static_cast<double>(train_.examples_per_epoch) / *train_.batch_size /
                       train_.accumulate);
    }
    return train_.epochs ? static_cast<double>(progress.steps) / *train_.epochs
                         : static_cast<double>(progress.steps_per_epoch);
  }

  /// An epoch may end between two steps; the nearer one counts.
  [[nodiscard]] int64_t epochs_done(const Progress& progress) const {
    const auto done = (static_cast<double>(progress.step) + 0.5) / epoch_steps(progress);
    return std::min(static_cast<int64_t>(done), last_epoch(progress));
  }

  [[nodiscard]] int64_t last_epoch(const Progress& progress) const {
    const double counted = static_cast<double>(progress.steps) / epoch_steps(progress);
    return static_cast<int64_t>(std::ceil(train_.epochs.value_or(counted)));
  }

  void on_training(const Progress& progress) {
    const auto value = [&](const char* name) {
      return progress.values.contains(name) ? progress.values.at(name) : NAN;
    };
    if (lines_++ == 0) {
      first_step_ = progress.step;
      started_ = Clock::now();
    }
    loss_sum_ += value("loss");
    const bool last = progress.step >= progress.steps;
    const int64_t epoch = last ? last_epoch(progress) : epochs_done(progress);
    if (epoch <= reported_epoch_) return;
    reported_epoch_ = epoch;

    const double seconds = std::chrono::duration<double>(Clock::now() - started_).count();
    const auto steps = static_cast<double>(std::max<int64_t>(1, progress.step - first_step_));
    JsonObject line{{"epoch", epoch},
                    {"max_epoch", last_epoch(progress)},
                    {"time_per_epoch", clock_text(seconds / steps * epoch_steps(progress))},
                    {flags_.is_unet() ? "ETA" : "eta", clock_text(progress.seconds_left)}};
    status_.graphical["loss"] = value("loss");
    if (flags_.is_unet()) {
      line["mini_batch_loss"] = value("loss");
      line["running_average_loss"] = loss_sum_ / static_cast<double>(lines_);
      write_file(flags_.results_dir / kMonitor, json_text(line));
    } else {
      status_.graphical["learning_rate"] = value("learning_rate");
    }
    status_.write("RUNNING", "", line);
  }

  void on_checkpoint(const Progress& progress) const {
    const auto name = [&](const char* unit, int64_t count) {
      const fs::path file = flags_.results_dir / fmt::format("model.{}-{}.tlt", unit, count);
      if (guard_.may_replace(file, is_our_model)) return link_file(progress.checkpoint, file);
      log_warning("{}: is not this run's, so it is kept; the new weights are in {}", file.string(),
                  progress.checkpoint.string());
    };
    // The last epoch may be a short one. A script still names its model after num_epochs.
    const bool last = progress.step >= progress.steps;
    if (!last || !train_.epochs) name("epoch", epochs_done(progress));
    if (last) name("epoch", last_epoch(progress));
    name("step", progress.step);  // TAO 3 and 4.
  }

  const Flags& flags_;
  const TrainSpec& train_;
  StatusLog& status_;
  OutputGuard& guard_;
  Clock::time_point started_;
  int64_t first_step_ = 0;
  int64_t reported_epoch_ = 0;
  int64_t lines_ = 0;
  double loss_sum_ = 0;
};

void run_train(Flags& flags, StatusLog& status) {
  const fs::path& folder = flags.results_dir;
  const bool writes_unet_files = flags.is_unet() && ranks_from_environment().rank == 0;
  if (writes_unet_files) log_to_file(folder / "output.log");
  if (!flags.pretrained.empty()) {
    flags.overrides.insert(flags.overrides.begin(), "model.pretrained=" + flags.pretrained);
  }
  const Spec spec = flags.load_spec();
  Origins inputs = origins_of(spec);
  inputs.files.insert(inputs.files.end(), {spec.model.pretrained, spec.train.distill.teacher});
  OutputGuard guard(std::move(inputs));
  const fs::path model = fit_name(folder / "weights" / (flags.model_name + ".tlt"));
  const bool trained_before = is_recognized(model, is_our_model);
  if (writes_unet_files) {
    guard.check_derived(model, is_our_model);
    guard.check_derived(folder / kMonitor, starting_with(R"({"ETA": )"));
    guard.check_derived(folder / kClassMapping, is_class_mapping);
  }
  EpochReporter reporter(flags, spec.train, status, guard);
  const TrainResult result = train(spec, {folder, flags.gpus, [&](const Progress& progress) {
                                            reporter.on_progress(progress);
                                            return true;
                                          }});
  if (!result.finished) {
    throw std::runtime_error(
        fmt::format("stopped and saved at step {}; the same command resumes", result.step));
  }
  if (!writes_unet_files) return;
  // The copy of the spec was written just after the model, unless the user has changed it since.
  const fs::path copy = folder / "experiment_spec.txt";
  const bool replaces_copy = guard.may_replace(copy, [&](std::string_view /*contents*/) {
    return trained_before &&
           std::chrono::abs(fs::last_write_time(copy) - fs::last_write_time(model)) <
               std::chrono::seconds(10);
  });
  link_file(result.last, model);
  if (replaces_copy) {
    write_file(copy, read_file(flags.spec));
  } else if (read_file(copy) != read_file(flags.spec)) {
    log_warning("{}: is not this run's copy of its spec, so it is kept", copy.string());
  }
  write_class_mapping(folder, spec, read_checkpoint_header(result.last).classes);
}

}  // namespace

void describe_train(CLI::App& app, std::string_view task) {
  const auto flags = std::make_shared<Flags>();
  app.description("Trains a model, or resumes the run in the folder.");
  flags->add_flags(app, task);
  flags->add_spec(app, "-e,--experiment_spec_file")->required();
  app.add_option(flags->is_unet() ? "-r,--results_dir" : "-d,--model_dir", flags->results_dir,
                 "The run's folder")
      ->required();
  if (flags->is_unet()) {
    app.add_option("-m,--pretrained_model_file", flags->pretrained,
                   "A checkpoint, pruned or not, a weights file, a hub name or imagenet");
    app.add_option("-n,--model_name", flags->model_name, "The model becomes weights/NAME.tlt")
        ->capture_default_str();
  }
  app.callback([flags] {
    flags->model = flags->pretrained;
    flags->run("Training", [&](StatusLog& status) { run_train(*flags, status); });
  });
}

}  // namespace maskwright::cli::tao
