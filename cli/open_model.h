#pragma once

#include <CLI/CLI.hpp>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include <maskwright/core/checkpoint.h>
#include <maskwright/core/predictor.h>

namespace maskwright::cli {

struct ModelArguments {
  std::filesystem::path model;  // A checkpoint, a run's folder or an .onnx file.
  std::filesystem::path spec;   // Optional: its data and run-time settings, never its architecture.
  std::vector<std::string> overrides;
  int64_t images =
      0;  // How many will be run, if known, so that a batch need not be mostly padding.
};

/// The predictor's `spec()` is the model's own, with the spec file and the overrides applied.
[[nodiscard]] std::unique_ptr<Predictor> open_model(const ModelArguments& arguments);

/// The same for a verb that needs the weights, which an .onnx file does not give.
[[nodiscard]] Checkpoint open_checkpoint(const ModelArguments& arguments);

/// A checkpoint as it was stored, or the best one of a run's folder.
[[nodiscard]] Checkpoint read_model(const std::filesystem::path& model);

/// -m, -e and key=value.
void add_model_options(CLI::App& app, ModelArguments& arguments);

}  // namespace maskwright::cli
