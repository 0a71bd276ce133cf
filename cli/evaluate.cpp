#include <maskwright/cli/model_options.h>
#include <maskwright/cli/progress.h>
#include <maskwright/cli/verbs.h>
#include <maskwright/core/io/output_guard.h>
#include <maskwright/core/log.h>
#include <maskwright/core/task.h>
#include <maskwright/data/reading.h>
#include <maskwright/eval/at_thresholds.h>
#include <maskwright/eval/evaluate.h>
#include <maskwright/eval/report/report.h>
#include <maskwright/eval/results.h>
#include <maskwright/runtime/thresholds.h>

namespace maskwright::cli {
namespace {

struct Flags {
  ModelArguments model;
  std::filesystem::path json;
  std::filesystem::path results;
  std::filesystem::path report;
  bool default_report = false;
  std::optional<double> threshold;
};

ReportOptions report_options(const std::filesystem::path& model) {
  const auto run = std::filesystem::is_directory(model) ? model : model.parent_path();
  ReportOptions options{.title = model.string()};
  if (std::filesystem::exists(run / "metrics.jsonl")) options.metrics = run / "metrics.jsonl";
  return options;
}

void run_evaluate(const Flags& flags) {
  const std::unique_ptr<Predictor> predictor = open_model(flags.model.path, flags.model.options);
  const Spec& spec = predictor->spec();
  if (!has_val_set(spec.data)) {
    refuse(
        "{}: names no data.val to score; give a spec with -e, or data.val.annotations=FILE "
        "data.val.images=FOLDER",
        flags.model.path.string());
  }
  if (!task<TaskTraits>(spec).finds_objects && !flags.results.empty()) {
    refuse(
        "--results lists objects, which UNet does not find; `maskwright inference` writes its "
        "masks");
  }
  const Dataset dataset = load_dataset(spec, spec.data.val, {.classes = predictor->classes()});
  const ReportOptions report = report_options(flags.model.path);
  Origins inputs = origins_of(spec, dataset);
  inputs.files.push_back(report.metrics);
  OutputGuard guard(std::move(inputs));
  guard.check_named(flags.json);
  guard.check_named(flags.results);
  flags.default_report ? guard.check_derived(flags.report, is_report)
                       : guard.check_named(flags.report);

  const Evaluation evaluation = evaluate(*predictor, dataset, {.progress = log_progress()});

  if (evaluation.images < std::ssize(dataset.images)) {
    log_info("evaluate.max_images leaves out {} images",
             std::ssize(dataset.images) - evaluation.images);
  }
  log_info("scored {} of {} in {:.2f} s, {:.1f} images/s", count_of(evaluation.images, "image"),
           dataset.name, evaluation.seconds,
           static_cast<double>(evaluation.images) / evaluation.seconds);
  fmt::print("{}", format_table(evaluation));
  if (task<TaskTraits>(spec).finds_objects) {
    std::vector<double> thresholds = thresholds_of(*predictor);
    if (flags.threshold) std::ranges::fill(thresholds, *flags.threshold);
    fmt::print("\n{}", format_table(figures_at(thresholds, evaluation, dataset)));
  }
  if (!flags.json.empty()) write_figures(flags.json, evaluation);
  if (!flags.results.empty()) write_results(flags.results, evaluation.detections, dataset);
  if (!flags.report.empty()) {
    write_report(flags.report, evaluation, dataset, report);
    log_info("wrote {}", flags.report.string());
  }
}

}  // namespace

void describe_evaluate(CLI::App& app) {
  const auto flags = std::make_shared<Flags>();
  app.description("Runs a model over its validation data and prints how good it is.");
  add_model_options(app, flags->model);
  app.add_option("--json", flags->json, "Write the figures here")->type_name("FILE");
  app.add_option("--results", flags->results, "Write the detections here, as COCO results")
      ->type_name("FILE");
  app.add_option("-t,--threshold", flags->threshold,
                 "The least score of an object that is counted; by default the model's own")
      ->check(CLI::Range(0.0, 1.0));
  const CLI::Option* boundary =
      app.add_flag("--boundary")->description("Also score the masks' boundaries");
  CLI::Option* report = app.add_option("--report", flags->report,
                                       "Write a page on its errors; report.html by default")
                            ->expected(0, 1)
                            ->type_name("FILE");
  app.callback([flags, report, boundary] {
    if (boundary->count() > 0)
      flags->model.options.overrides.emplace_back("evaluate.boundary=true");
    // In `--report key=value`, the override is no file name.
    if (const std::string next = flags->report.string();
        next.find('=') != std::string::npos && !next.ends_with(".html")) {
      flags->model.options.overrides.push_back(next);
      flags->report.clear();
    }
    flags->default_report = report->count() > 0 && flags->report.empty();
    if (flags->default_report) flags->report = "report.html";
    run_evaluate(*flags);
  });
}

}  // namespace maskwright::cli
