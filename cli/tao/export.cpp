#include <maskwright/cli/tao/verb.h>
#include <maskwright/core/io/files.h>
#include <maskwright/core/log.h>
#include <maskwright/export/export.h>
#include <maskwright/runtime/open_model.h>

namespace maskwright::cli::tao {
namespace fs = std::filesystem;
namespace {

struct Flags : Verb {
  fs::path output;
  bool no_verify = false;
  ExportOptions options;
  std::string data_type = "fp32";
  std::string graph = "standard";
  int batches = 10;
  int calibration_batch = 16;
  int static_batch = -1;
  int64_t workspace_bytes = 0;
};

ExportOptions options_from(const Flags& flags) {
  ExportOptions options = flags.options;
  options.output = flags.output.empty() ? flags.model : flags.output;
  const fs::path extension = options.output.extension();
  if (flags.output.empty() || extension == ".uff" || extension == ".etlt") {
    options.output.replace_extension();
  }
  if (options.output.extension() != ".onnx") options.output += ".onnx";
  options.output = fit_name(options.output);
  options.verify = !flags.no_verify;
  options.calibration.default_cache_file = "cal.bin";
  if (flags.data_type == "fp16") options.data_type = DataType::kFp16;
  if (flags.data_type == "int8") options.data_type = DataType::kInt8;
  if (flags.graph == "static") options.graph = GraphKind::kStatic;
  if (flags.static_batch > 0) options.batch_size = flags.static_batch;
  options.calibration.max_images = flags.batches * flags.calibration_batch;
  options.engine.workspace_mib = std::max<int64_t>(1, flags.workspace_bytes >> 20);
  const int opset = std::clamp(options.opset, 16, 17);
  if (opset != options.opset) log_warning("--target_opset must be 16 or 17; writing {}", opset);
  options.opset = opset;
  return options;
}

void run_export(const Flags& flags) {
  const ExportOptions options = options_from(flags);
  refuse_to_overwrite(options.output);
  refuse_to_overwrite(flags.output);
  // With the settings that `evaluate` takes from the spec, so that the two score the same.
  const Checkpoint checkpoint = open_checkpoint(flags.model, {flags.spec, flags.overrides});
  flags.check_task(checkpoint.spec, flags.model);
  export_model(checkpoint, options);
  if (flags.output.empty() || flags.output == options.output) return;
  link_file(options.output, flags.output);
  log_warning("{} holds ONNX, as {} does; give it to DeepStream as onnx-file",
              flags.output.string(), options.output.string());
}

}  // namespace

void describe_export(CLI::App& app, std::string_view task) {
  const auto flags = std::make_shared<Flags>();
  ExportOptions& options = flags->options;
  app.description("Writes a model as ONNX for TensorRT and DeepStream.");
  flags->add_flags(app, task);
  flags->add_spec(app, "-e,--experiment_spec");
  flags->workspace_bytes = int64_t{flags->is_unet() ? 1 : 2} << 30;
  const CLI::Range count(1, 32768);

  app.add_option("-m,--model", flags->model, "The checkpoint")->required();
  app.add_option("-o,--output_file", flags->output, "By default the model's name with .onnx");
  app.add_option("--results_dir", flags->results_dir, "The folder for status.json");
  app.add_flag("--gen_ds_config", options.deepstream.enabled,
               "Write nvinfer_config.txt and labels.txt");
  app.add_option("--engine_file", options.engine.file, "Build this TensorRT engine with trtexec");
  app.add_option("--max_workspace_size", flags->workspace_bytes,
                 "Bytes that TensorRT may use for it");
  app.add_option("--data_type", flags->data_type, "The precision of the layers")
      ->transform(CLI::IsMember({"fp32", "fp16", "int8"}, CLI::ignore_case))
      ->capture_default_str();
  app.add_option("--graph", flags->graph, "static has no RoiAlign and no NMS operator")
      ->check(CLI::IsMember({"standard", "static"}))
      ->capture_default_str();
  app.add_option("--max_batch_size", options.batch_size, "The model's batch")->check(count);
  app.add_option("--static_batch_size", flags->static_batch, "Replaces --max_batch_size");
  app.add_option("--target_opset", options.opset, "16 or 17");
  app.add_option("--cal_image_dir", options.calibration.images,
                 "Images for INT8, if not the training set");
  app.add_option("--cal_cache_file", options.calibration.cache_file,
                 "TensorRT's calibration cache; cal.bin by default");
  app.add_flag("--no_verify", flags->no_verify, "Do not run the file beside the checkpoint");
  app.add_option("--cal_json_file", options.calibration.json_file, "Also write the ranges as JSON");
  app.add_option("--batches", flags->batches, "Batches to calibrate on")
      ->check(count)
      ->capture_default_str();
  app.add_option("--batch_size", flags->calibration_batch, "Images in each")
      ->check(count)
      ->capture_default_str();
  app.add_flag("--force_ptq", options.calibration.ignore_qat,
               "Calibrate a model that trained with QAT");
  add_idle_option(app, "--min_batch_size", "the batch is fixed at --max_batch_size");
  add_idle_option(app, "--opt_batch_size", "the batch is fixed at --max_batch_size");
  add_idle_option(app, "--cal_data_file", "calibration reads the images themselves");
  add_idle_option(app, "--onnx_route", "the graph is written directly");
  add_idle_flag(app, "-s,--strict_type_constraints", "the file states each layer's type");
  app.callback(
      [flags] { flags->run("Export", [&](StatusLog& /*status*/) { run_export(*flags); }); });
}

}  // namespace maskwright::cli::tao
