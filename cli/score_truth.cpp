#include <fmt/format.h>

#include <maskwright/cli/score_truth.h>
#include <maskwright/core/io/output_guard.h>
#include <maskwright/eval/results.h>

namespace maskwright::cli {

void describe_score_of(CLI::App& app,
                       std::function<Truth(const std::filesystem::path&, Faults&)> read) {
  struct Flags {
    std::string truth;
    std::string results;
    std::string json;
    ScoreOptions options;
  };
  const auto flags = std::make_shared<Flags>();
  app.description("Scores a COCO results file against its annotations, as pycocotools does.");
  app.add_option("--truth", flags->truth, "The labels, in any format")
      ->required()
      ->type_name("PATH");
  app.add_option("--results", flags->results, "COCO results")->required()->type_name("FILE");
  app.add_option("--json", flags->json, "Write the figures here")->type_name("FILE");
  app.add_option("--max_detections,--max-detections", flags->options.max_detections,
                 "Detections that count, for each image and class")
      ->check(CLI::Range(1, 1'000'000))
      ->capture_default_str();
  app.add_flag("--boundary", flags->options.boundaries, "Also score the masks' boundaries");
  app.callback([flags, read = std::move(read)] {
    OutputGuard({.files = {flags->truth, flags->results}}).check_named(flags->json);
    Faults faults;
    Truth truth = read(flags->truth, faults);
    faults.log_warnings();
    OutputGuard({.files = std::move(truth.files)}).check_named(flags->json);
    const Evaluation evaluation = score_results(truth.dataset, flags->results, flags->options);
    fmt::print("{}", format_table(evaluation));
    if (!flags->json.empty()) write_figures(flags->json, evaluation);
  });
}

}  // namespace maskwright::cli
