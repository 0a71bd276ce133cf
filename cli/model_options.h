#pragma once

#include <CLI/CLI.hpp>

#include <filesystem>

#include <maskwright/runtime/open_model.h>

namespace maskwright::cli {

struct ModelArguments {
  std::filesystem::path path;
  OpenOptions options;
};

/// -m, -e and key=value.
inline void add_model_options(CLI::App& app, ModelArguments& model) {
  app.add_option("-m,--model", model.path, "A checkpoint, a run's folder or an .onnx file")
      ->required()
      ->type_name("MODEL");
  app.add_option("-e,--spec", model.options.spec,
                 "Data and run-time settings; the model's own by default")
      ->type_name("SPEC");
  app.add_option("overrides", model.options.overrides, "key=value, such as device=cpu");
}

}  // namespace maskwright::cli
