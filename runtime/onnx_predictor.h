#pragma once

#include <filesystem>
#include <memory>

#include <maskwright/core/predictor.h>

namespace maskwright {

/// Runs a file that `export_model` wrote, in ONNX Runtime on the CPU. The batch size and the image
/// size are those that it was exported with. Throws an InputError for any other file, and where
/// ONNX Runtime is not installed.
[[nodiscard]] std::unique_ptr<Predictor> make_onnx_predictor(const std::filesystem::path& file);

/// Whether this build has ONNX Runtime's headers and can load its library.
[[nodiscard]] bool has_onnx_runtime();

}  // namespace maskwright
