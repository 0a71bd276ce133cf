#include <fmt/ranges.h>

#include <memory>

#include <maskwright/cli/prune.h>
#include <maskwright/cli/verbs.h>
#include <maskwright/core/io/output_guard.h>
#include <maskwright/core/log.h>
#include <maskwright/core/text.h>
#include <maskwright/runtime/open_model.h>

namespace maskwright::cli {
namespace {

template <typename Enum>
CLI::Option* add_choice(CLI::App& app, const std::string& flags, Enum& choice,
                        const std::map<std::string, Enum>& names, const std::string& help) {
  const auto choose = [&choice, names](const std::string& name) { choice = names.at(name); };
  return app.add_option_function<std::string>(flags, choose, help)
      ->transform(CLI::IsMember(names, CLI::ignore_case));
}

}  // namespace

void add_prune_controls(CLI::App& app, PruneOptions& options) {
  app.add_option("--pruning_threshold,--pth", options.threshold,
                 "Keep the channels that score above this");
  add_choice(app, "-n,--normalizer", options.normalizer,
             {{"max", PruneNormalizer::kMax}, {"L2", PruneNormalizer::kL2}},
             "How a layer's filter norms become scores; max by default");
  add_choice(app, "--equalization_criterion,--eq", options.equalization,
             {{"union", PruneEqualization::kUnion},
              {"intersection", PruneEqualization::kIntersection},
              {"arithmetic_mean", PruneEqualization::kArithmeticMean},
              {"geometric_mean", PruneEqualization::kGeometricMean}},
             "How channels that are tied together share a score; union by default");
  app.add_option("--pruning_granularity,--pg", options.granularity, "Widths are multiples of this")
      ->capture_default_str();
  app.add_option("--min_num_filters,--nf", options.min_filters, "No layer is cut below this")
      ->capture_default_str();
  app.add_option("--excluded_layers,--el", options.excluded_layers,
                 "Layers or modules that keep their width, by our names or TAO's");
}

void describe_prune(CLI::App& app) {
  struct Flags {
    std::string model;
    std::string output;
    PruneOptions options;
  };
  const auto flags = std::make_shared<Flags>();
  app.description("Remove channels from a model, to make it smaller and faster");
  app.add_option("-m,--model", flags->model, "A checkpoint or a run's folder")->required();
  app.add_option("-o,--output", flags->output, "The pruned checkpoint to write")->required();
  app.add_option_function<double>(
      "--keep", [flags](double share) { flags->options.keep = share; },
      "The share of the FLOPs to keep, such as 0.5");
  app.add_option_function<double>(
      "--speedup", [flags](double factor) { flags->options.speedup = factor; },
      "The rate to reach on this machine, as a factor, such as 2");
  app.add_option("--device", flags->options.device,
                 "Where --speedup is measured: cpu, cuda or cuda:N")
      ->capture_default_str();
  add_prune_controls(app, flags->options);

  app.callback([flags, &app] {
    if (app.count("--keep") + app.count("--pth") + app.count("--speedup") != 1) {
      refuse("prune takes either --keep FRACTION or -pth THRESHOLD, or else --speedup FACTOR");
    }
    const Checkpoint checkpoint = read_model(flags->model);
    const std::filesystem::path output = flags->output;
    OutputGuard(origins_of(checkpoint.spec)).check_named(output);
    const PruneResult result = prune(checkpoint, flags->options);
    write_checkpoint(output, result.checkpoint);
    fmt::print("{}", to_table(result));
    if (result.speedup > 0) fmt::print("runs {:.2f} times as fast\n", result.speedup);
    if (result.speedup > 0 && result.after.flops == result.before.flops) {
      log_info("wrote {}; it lost no channel, so it needs no retraining", flags->output);
      return;
    }
    std::vector<std::string> words{
        "-d", "retrained", "model.pretrained=" + flags->output,
        "train.distill.teacher=" + checkpoint.spec.origins.files.front().string()};
    words.insert(words.end(), result.retraining.begin(), result.retraining.end());
    log_info("wrote {}; retrain it, with the folder or the -e SPEC that it trained on as DATA:",
             flags->output);
    log_table("  maskwright train DATA " + printable(for_shell(words)));
  });
}

}  // namespace maskwright::cli
