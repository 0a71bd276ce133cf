#pragma once

#include <CLI/CLI.hpp>

#include <functional>

namespace maskwright::cli {

/// Parses the command line of an app that `describe` sets up, runs its callbacks and returns the
/// exit status: 0 done, 2 a fault in the user's input, 1 anything else.
int run(int argc, char** argv, const std::function<void(CLI::App&)>& describe);

// Each gives `app` one verb's description, flags and callback.
void describe_train(CLI::App& app);
void describe_evaluate(CLI::App& app);
void describe_score(CLI::App& app);
void describe_inference(CLI::App& app);
void describe_prune(CLI::App& app);
void describe_export(CLI::App& app);
void describe_bench(CLI::App& app);
void describe_dataset_convert(CLI::App& app);
void describe_check(CLI::App& app);
void describe_spec(CLI::App& app);
void describe_shapes(CLI::App& app);
void describe_tao_mask_rcnn(CLI::App& app);
void describe_tao_unet(CLI::App& app);
void describe_tao_model(CLI::App& app);
void describe_tao_deploy(CLI::App& app);

}  // namespace maskwright::cli
