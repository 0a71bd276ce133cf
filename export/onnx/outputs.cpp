#include <set>

#include <maskwright/core/files.h>
#include <maskwright/core/limits.h>
#include <maskwright/core/log.h>
#include <maskwright/export/onnx/deepstream.h>
#include <maskwright/export/onnx/engine.h>
#include <maskwright/export/onnx/outputs.h>

namespace maskwright::exporting {
namespace {

namespace fs = std::filesystem;

void check_numbers(const ExportOptions& options) {
  if (options.batch_size < 1 || options.batch_size > kMaxExportBatch) {
    refuse("--batch_size is {}; it must be from 1 to {}", options.batch_size, kMaxExportBatch);
  }
  if (options.opset != 16 && options.opset != 17) {
    refuse("--opset is {}; it must be 16 or 17", options.opset);
  }
  if (options.calibration.max_images < 1) refuse("--cal_images must be at least 1");
  if (options.engine.workspace_mib < 1) refuse("--workspace must be at least 1 MiB");
}

void settle(fs::path& file, bool written, const fs::path& fallback) {
  if (file.empty()) file = fallback;
  if (!written) file.clear();
}

}  // namespace

ExportOptions resolved(ExportOptions options) {
  check_numbers(options);
  if (options.output.extension() != ".onnx") {
    refuse("{}: the name must end in .onnx", options.output.string());
  }
  CalibrationOptions& calibration = options.calibration;
  if (!calibration.images.empty() && !fs::is_directory(calibration.images)) {
    refuse("{}: --cal_image_dir is not a folder", calibration.images.string());
  }
  DeepStreamOptions& deepstream = options.deepstream;
  const bool int8 = options.data_type == DataType::kInt8;
  const fs::path folder = options.output.parent_path();
  settle(calibration.cache_file, int8, fs::path(options.output).replace_extension(".cal.bin"));
  settle(calibration.json_file, int8, {});
  settle(deepstream.config_file, deepstream.enabled, folder / "nvinfer_config.txt");
  settle(deepstream.labels_file, deepstream.enabled, folder / "labels.txt");

  // Calibration takes minutes, so what can be wrong with the files is found before it.
  std::set<fs::path> seen;
  for (const fs::path& file :
       {options.output, calibration.cache_file, calibration.json_file, deepstream.config_file,
        deepstream.labels_file, options.engine.file}) {
    if (file.empty()) continue;
    const fs::path whole = fs::absolute(file).lexically_normal();
    if (!seen.insert(whole).second) refuse("{}: is named for two outputs", file.string());
    std::error_code error;
    if (fs::is_directory(whole, error)) refuse("{}: is a folder; name a file", file.string());
    fs::create_directories(whole.parent_path(), error);
    if (error) refuse("{}: cannot make its folder: {}", file.string(), error.message());
  }
  return options;
}

void write_outputs(const OnnxModel& model, const Description& description,
                   const ExportOptions& options) {
  const auto write = [](const fs::path& file, std::string_view contents) {
    if (file.empty()) return;
    write_file(file, contents);
    log_info("wrote {}", file.string());
  };
  write(options.output, model.bytes);
  write(options.calibration.cache_file, calibration_cache(model.scales));
  write(options.calibration.json_file, calibration_json(model.scales));
  if (options.deepstream.enabled) {
    write(options.deepstream.labels_file, labels_text(description));
    write(options.deepstream.config_file, nvinfer_config(description, model, options));
  }
  if (!options.engine.file.empty()) build_engine(model, options);
}

}  // namespace maskwright::exporting
