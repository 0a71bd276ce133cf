#pragma once

#include <filesystem>
#include <map>
#include <string>

#include <maskwright/export/export.h>
#include <maskwright/export/onnx/lower.h>

/// The text of the files that go with a model.
namespace maskwright::exporting {

/// One name a line, in the order of the labels.
[[nodiscard]] std::string labels_text(const Description& description);

/// Where nvinfer saves the engine that it builds from that config.
[[nodiscard]] std::filesystem::path engine_of_nvinfer(const ExportOptions& options);

/// The config of DeepStream's nvinfer element. `options` must name every file that is written.
[[nodiscard]] std::string nvinfer_config(const Description& description, const OnnxModel& model,
                                         const ExportOptions& options, std::string_view labels);

/// Whether these contents of a file are ours, and unchanged as far as that can be told.
[[nodiscard]] bool is_nvinfer_config(std::string_view text);
[[nodiscard]] bool is_calibration_cache(std::string_view text);

/// Whether `labels` are those that were written with `config`.
[[nodiscard]] bool goes_with(std::string_view config, std::string_view labels);

/// TensorRT's calibration cache.
[[nodiscard]] std::string calibration_cache(const std::map<std::string, float>& scales);

/// TAO's file of each tensor's range.
[[nodiscard]] std::string calibration_json(const std::map<std::string, float>& scales);

}  // namespace maskwright::exporting
