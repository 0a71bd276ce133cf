#include <fmt/ranges.h>

#include <array>

#include <maskwright/cli/progress.h>
#include <maskwright/cli/tao/verb.h>
#include <maskwright/core/io/files.h>
#include <maskwright/core/log.h>
#include <maskwright/eval/evaluate.h>

namespace maskwright::cli::tao {
namespace {

using Flags = Verb;

constexpr const char* kUnetResults = "results_tlt.json";

struct PixelMetric {
  double PixelFigures::*figure;
  const char* of_class;
  const char* kpi;
  const char* printed;
};

constexpr std::array<PixelMetric, 4> kPixelMetrics{
    {{&PixelFigures::recall, "Recall", "Average recall", "Recall "},
     {&PixelFigures::precision, "precision", "Average precision", "Precision"},
     {&PixelFigures::dice, "F1 Score", "F1 score", "F1 score"},
     {&PixelFigures::iou, "iou", "Mean IOU", "Mean IOU"}}};

std::string python_number(double figure) { return figure < 0 ? "nan" : fmt::format("{}", figure); }

/// Scripts turn TAO's single quotes into double ones and read the result as JSON, so a name holds
/// neither kind unescaped.
std::string python_string(const std::string& text) {
  std::string quoted = "'";
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool special = byte < 0x20 || c == '\'' || c == '"' || c == '\\';
    quoted += special ? fmt::format("\\u{:04x}", byte) : std::string(1, c);
  }
  return quoted + "'";
}

void report_unet(const Flags& flags, const Predictor& predictor, const Confusion& confusion,
                 StatusLog& status) {
  std::map<std::string, JsonObject> by_metric;
  std::vector<std::string> classes;
  for (int label = 0; label < confusion.classes; ++label) {
    const std::string name = fmt::format(
        "{}", fmt::join(merged_names(predictor.spec(), predictor.classes(), label), "/"));
    std::vector<std::string> figures;
    for (const PixelMetric& metric : kPixelMetrics) {
      const std::string value = python_number(confusion.figures(label).*metric.figure);
      figures.push_back(fmt::format("'{}': {}", metric.of_class, value));
      by_metric[metric.of_class][name] = value;
    }
    classes.push_back(fmt::format("{}: {{{}}}", python_string(name), fmt::join(figures, ", ")));
  }
  // TAO's file is one JSON string that holds a Python dict.
  write_file(flags.results_dir / kUnetResults,
             json_text(fmt::format("{{{}}}", fmt::join(classes, ", "))));
  for (const PixelMetric& metric : kPixelMetrics) {
    fmt::print("{}: {}\n", metric.printed, python_number(confusion.mean(metric.figure)));
    status.kpi[metric.kpi] = confusion.mean(metric.figure);
    status.categorical[metric.of_class] = by_metric[metric.of_class];
  }
  status.kpi["model size"] = megabytes(flags.model);
}

void run_evaluate(const Flags& flags, StatusLog& status) {
  const std::unique_ptr<Predictor> predictor = flags.open_model();
  const Spec& spec = predictor->spec();
  if (!has_val_set(spec.data)) refuse("the spec names no validation data to score on");
  if (flags.is_unet()) {
    OutputGuard(origins_of(spec))
        .check_derived(flags.results_dir / kUnetResults, starting_with("\"{'"));
  }
  const Evaluation evaluation =
      evaluate(*predictor, load_dataset(spec, spec.data.val, {.classes = predictor->classes()}),
               {.progress = log_progress()});
  log_table(format_table(evaluation));
  if (flags.is_unet()) {
    report_unet(flags, *predictor, evaluation.confusion, status);
    return;
  }
  for (const auto& [name, value] : evaluation.figures) {
    fmt::print("{}: {:.9f}\n", name, value);
    status.kpi[name] = value;
  }
}

}  // namespace

void describe_evaluate(CLI::App& app, std::string_view task) {
  const auto flags = std::make_shared<Flags>();
  app.description("Scores a model on the spec's validation data.");
  flags->add_flags(app, task);
  flags->add_spec(app, "-e,--experiment_spec");
  flags->results_dir = std::filesystem::temp_directory_path();
  app.add_option("-m,--model_path", flags->model, "A checkpoint or an exported .onnx file")
      ->required();
  app.add_option(flags->is_unet() ? "-o,--results_dir" : "-r,--results_dir", flags->results_dir,
                 "The folder for the results")
      ->capture_default_str();
  add_idle_option(app, "-i,--image_dir", "the spec names the images, as in TAO");
  if (flags->is_unet()) {
    add_idle_option(app, "-l,--label_dir", "the spec names the masks, as in TAO");
    add_idle_option(app, "-b,--batch_size", "the spec sets the batch, as in TAO");
  }
  app.callback([flags] {
    flags->run("Evaluation", [&](StatusLog& status) { run_evaluate(*flags, status); });
  });
}

}  // namespace maskwright::cli::tao
