#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include <maskwright/cli/model_options.h>
#include <maskwright/cli/verbs.h>
#include <maskwright/export/timing.h>

namespace maskwright::cli {
namespace {

struct Flags {
  ModelArguments model;
  std::vector<int> batch_sizes;
  double seconds = 3;
};

void run_bench(const Flags& flags) {
  std::vector<int> sizes = flags.batch_sizes.empty() ? std::vector{1} : flags.batch_sizes;
  for (size_t i = 0; i < sizes.size(); ++i) {
    OpenOptions options = flags.model.options;
    options.overrides.insert(options.overrides.begin(),
                             fmt::format("evaluate.batch_size={}", sizes[i]));
    const auto predictor = open_model(flags.model.path, options);
    const auto [height, width] = predictor->spec().data.image_size.value();
    const Timing timing = time_model(*predictor, flags.seconds);
    fmt::print("{}, batch {} of {}x{}: latency {:.2f} ms (95% under {:.2f}), {:.1f} images/s\n",
               predictor->device(), predictor->batch_size(), width, height, 1000 * timing.latency,
               1000 * timing.slow, timing.rate);
    if (predictor->batch_size() != sizes[i]) return;  // The file has its own.
    if (i == 0 && flags.batch_sizes.empty() && predictor->device() != "cpu") sizes.push_back(8);
  }
}

}  // namespace

void describe_bench(CLI::App& app) {
  const auto flags = std::make_shared<Flags>();
  app.description("Prints how fast a model runs on this machine.");
  add_model_options(app, flags->model);
  app.add_option("--batch_size", flags->batch_sizes,
                 "May be repeated; by default 1, and on a GPU also 8")
      ->allow_extra_args(false)
      ->check(CLI::Range(1, 1024));
  app.add_option("--seconds", flags->seconds, "For each batch size")
      ->check(CLI::Range(0.0, 3600.0))
      ->capture_default_str();
  app.callback([flags] { run_bench(*flags); });
}

}  // namespace maskwright::cli
