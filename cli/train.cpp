#include <memory>
#include <stdexcept>

#include <maskwright/cli/verbs.h>
#include <maskwright/core/log.h>
#include <maskwright/train/train.h>

namespace maskwright::cli {
namespace {

struct Flags {
  std::filesystem::path spec;
  std::vector<std::string> overrides;
  TrainOptions options;
};

void run_train(const Flags& flags) {
  const Spec spec = load_spec(flags.spec, flags.overrides);
  const TrainResult result = train(spec, flags.options);
  if (!result.finished) {
    throw std::runtime_error(
        fmt::format("stopped and saved at step {}; the same command resumes", result.step));
  }
}

}  // namespace

void describe_train(CLI::App& app) {
  const auto flags = std::make_shared<Flags>();
  app.description("Trains a model, or resumes the run in the folder.");
  app.add_option("-e,--spec", flags->spec, "A YAML or TAO spec")->required();
  app.add_option("-d,--run_dir", flags->options.run_dir, "The run's folder")->required();
  app.add_option("--gpus", flags->options.gpus, "Ranks to start on this machine")
      ->check(CLI::Range(1, 1024));
  app.add_option("overrides", flags->overrides, "key=value, such as train.steps=500");
  app.callback([flags] { run_train(*flags); });
}

}  // namespace maskwright::cli
