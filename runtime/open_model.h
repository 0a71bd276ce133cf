#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include <maskwright/core/checkpoint.h>
#include <maskwright/core/predictor.h>

namespace maskwright {

struct OpenOptions {
  std::filesystem::path spec;  // A file whose data and run-time settings count, never its model's.
  std::vector<std::string> overrides;  // key=value, such as device=cpu.
  int64_t images = 0;  // How many will be run, if known, so that a batch is not mostly padding.
};

/// Opens an .onnx file that we exported, a checkpoint, or the best checkpoint of a run's folder.
/// The predictor's `spec()` is the model's own with the options applied; an override of a key that
/// training or export has fixed is an InputError.
///
/// A checkpoint needs LibTorch. A program that links only the runtime then loads libmaskwright.so
/// from the runtime's own folder, and gets an InputError with the cause where that fails.
[[nodiscard]] std::unique_ptr<Predictor> open_model(const std::filesystem::path& model,
                                                    const OpenOptions& options = {});

/// The weights and the spec that `open_model` would run, for a checkpoint or a run's folder.
[[nodiscard]] Checkpoint open_checkpoint(const std::filesystem::path& model,
                                         const OpenOptions& options = {});

/// A checkpoint as it was stored, or the best one of a run's folder.
[[nodiscard]] Checkpoint read_model(const std::filesystem::path& model);

}  // namespace maskwright
