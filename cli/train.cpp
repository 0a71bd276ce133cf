#include <memory>
#include <stdexcept>

#include <maskwright/cli/listener.h>
#include <maskwright/cli/run_input.h>
#include <maskwright/cli/verbs.h>
#include <maskwright/core/log.h>
#include <maskwright/train/train.h>

namespace maskwright::cli {
namespace {

struct Flags {
  RunInput input;
  TrainOptions options;
  int listener = -1;
};

void run_train(const Flags& flags) {
  TrainOptions options = flags.options;
  if (flags.listener >= 0)
    options.callback = [&](const Progress& progress) { return tell(flags.listener, progress); };
  const TrainResult result = train(flags.input.spec(), options);
  if (flags.listener >= 0) {
    tell(flags.listener, result);
  } else if (!result.finished) {
    throw std::runtime_error(
        fmt::format("stopped and saved at step {}; the same command resumes", result.step));
  }
}

}  // namespace

void describe_train(CLI::App& app) {
  const auto flags = std::make_shared<Flags>();
  app.description(
      "Trains a model on a folder of labelled images or from a spec, or resumes its run.");
  flags->input.add_options(app);
  app.add_option("-d,--run_dir", flags->options.run_dir, "The run's folder")->required();
  app.add_option("--gpus", flags->options.gpus, "Ranks to start on this machine")
      ->check(CLI::Range(1, 1024));
  app.add_option("--listener", flags->listener)->group("");  // Hidden: see cli/listener.h.

  app.callback([flags] { run_train(*flags); });
}

}  // namespace maskwright::cli
