#include <maskwright/cli/prune.h>
#include <maskwright/cli/tao/verb.h>
#include <maskwright/core/log.h>

namespace maskwright::cli::tao {
namespace {

struct Flags : Verb {
  std::filesystem::path output;
  PruneOptions options;
};

void run_prune(const Flags& flags, StatusLog& status) {
  const std::filesystem::path file = flags.is_unet() ? flags.output : flags.output / "model.tlt";
  if (!flags.is_unet()) refuse_to_overwrite(file);
  const Checkpoint checkpoint = read_checkpoint(flags.model);
  flags.check_task(checkpoint.spec, flags.model);
  OutputGuard(flags.inputs()).check_named(file);
  const PruneResult result = prune(checkpoint, flags.options);
  write_checkpoint(file, result.checkpoint);

  const double ratio =
      static_cast<double>(result.after.parameters) / static_cast<double>(result.before.parameters);
  fmt::print("{}\nPruning ratio (pruned model / original model): {}\n", to_table(result), ratio);
  status.kpi = {{"pruning_ratio", ratio},
                {"param_count", result.after.parameters},
                {"size", megabytes(file)}};
}

}  // namespace

void describe_prune(CLI::App& app, std::string_view task) {
  const auto flags = std::make_shared<Flags>();
  app.description("Removes channels from a model, which then needs retraining.");
  if (task == "unet") flags->options.min_filters = 8;
  add_prune_controls(app, flags->options);
  flags->add_flags(app, task);
  app.add_option("-m,--model", flags->model, "The checkpoint")->required();
  app.add_option("--results_dir", flags->results_dir, "The folder for status.json");
  if (flags->is_unet()) {
    app.add_option("-o,--output_file", flags->output, "The pruned checkpoint")->required();
    app.add_option("-e,--experiment_spec_path", flags->spec, "Not needed: the model has its spec")
        ->expected(0, 1);
  } else {
    app.add_option("-o,--output_dir", flags->output, "The folder for model.tlt")->required();
  }
  app.callback([flags] {
    if (flags->results_dir.empty()) {
      flags->results_dir = flags->is_unet() ? absolute(flags->output).parent_path() : flags->output;
    }
    flags->run("Pruning", [&](StatusLog& status) { run_prune(*flags, status); });
  });
}

}  // namespace maskwright::cli::tao
