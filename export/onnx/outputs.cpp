
#include <maskwright/core/io/files.h>
#include <maskwright/core/io/output_guard.h>
#include <maskwright/core/limits.h>
#include <maskwright/core/log.h>
#include <maskwright/data/image/pixels.h>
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
  if (options.graph == GraphKind::kStatic && options.nms == NmsKind::kEfficient)
    refuse("--graph static has no plugin; leave out --nms efficient");
  if (options.outputs == OutputKind::kPlain && options.deepstream.enabled)
    refuse("DeepStream's parsers read TAO's tensors; leave out --outputs plain or --gen_ds_config");
  if (options.calibration.max_images < 1) refuse("--cal_images must be at least 1");
  if (options.engine.workspace_mib < 1) refuse("--workspace must be at least 1 MiB");
}

}  // namespace

ExportOptions resolved(ExportOptions options, const Spec& spec) {
  check_numbers(options);
  if (options.output.extension() != ".onnx") {
    refuse("{}: the name must end in .onnx", options.output.string());
  }
  CalibrationOptions& calibration = options.calibration;
  if (!calibration.images.empty() && !fs::is_directory(calibration.images)) {
    refuse("{}: --cal_image_dir is not a folder", calibration.images.string());
  }
  DeepStreamOptions& deepstream = options.deepstream;
  if (const int channels = spec.model.input_channels;
      deepstream.enabled && channels != 1 && channels != 3) {
    refuse(
        "the model takes {} channels, but DeepStream's preprocessing gives only grey or RGB; "
        "export without --gen_ds_config",
        channels);
  }
  if (deepstream.enabled && has_pixel_range(spec))
    log_warning(
        "DeepStream gives 8-bit frames, so scale them to the model's data.pixel_range first");
  const bool int8 = options.data_type == DataType::kInt8;
  const fs::path folder = options.output.parent_path();
  // Calibration takes minutes, so what can be wrong with the files is found before it.
  Origins inputs = origins_of(spec);
  if (!calibration.images.empty()) inputs.data.push_back({.images = calibration.images});
  OutputGuard guard(std::move(inputs));
  const auto settle = [&](fs::path& file, bool written, const fs::path& fallback,
                          const Recognizer& is_ours) {
    if (!written) return file.clear();
    if (!file.empty()) return guard.check_named(file);
    file = fit_name(fallback);
    guard.check_derived(file, is_ours);
  };
  guard.check_named(options.output);
  guard.check_named(options.engine.file);
  settle(calibration.cache_file, int8,
         calibration.default_cache_file.empty()
             ? fs::path(options.output).replace_extension(".cal.bin")
             : calibration.default_cache_file,
         is_calibration_cache);
  guard.check_named(calibration.json_file);
  settle(deepstream.config_file, deepstream.enabled, folder / "nvinfer_config.txt",
         is_nvinfer_config);
  settle(deepstream.labels_file, deepstream.enabled, folder / "labels.txt",
         [&](std::string_view labels) {
           return is_recognized(deepstream.config_file,
                                [&](std::string_view config) { return goes_with(config, labels); });
         });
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
    const std::string labels = labels_text(description);
    write(options.deepstream.config_file, nvinfer_config(description, model, options, labels));
    write(options.deepstream.labels_file, labels);
    if (std::error_code ignored;
        options.engine.file.empty() && fs::exists(engine_of_nvinfer(options), ignored)) {
      log_warning("{}: is an earlier model's engine, and DeepStream would run it; remove it",
                  engine_of_nvinfer(options).string());
    }
  }
  if (!options.engine.file.empty()) build_engine(model, options);
}

}  // namespace maskwright::exporting
