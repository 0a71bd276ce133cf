#include <fmt/ranges.h>

#include <regex>

#include <maskwright/cli/model_options.h>
#include <maskwright/cli/verbs.h>
#include <maskwright/core/log.h>
#include <maskwright/export/export.h>

namespace maskwright::cli {
namespace {

struct Flags {
  ModelArguments model;
  ExportOptions options;
  std::string data_type = "fp32";
  std::string nms = "standard";
  std::string graph = "standard";
  std::string outputs = "tao";
  std::vector<std::string> image_size;  // With any override that follows it.
  bool no_verify = false;
};

const std::map<std::string, DataType> kDataTypes{
    {"fp32", DataType::kFp32}, {"fp16", DataType::kFp16}, {"int8", DataType::kInt8}};
const std::map<std::string, NmsKind> kNmsKinds{{"standard", NmsKind::kStandard},
                                               {"efficient", NmsKind::kEfficient}};

/// From `H W`, `H,W` or one side for both.
std::array<int, 2> parse_size(const std::vector<std::string>& words) {
  const std::string text = fmt::format("{}", fmt::join(words, ","));
  std::smatch sides;
  if (!std::regex_match(text, sides, std::regex("([0-9]{1,9})(?:[,x]+([0-9]{1,9}))?"))) {
    refuse("--image_size: got \"{:.80}\", want HEIGHT WIDTH, such as 512 640", text);
  }
  return {std::stoi(sides[1]), std::stoi(sides[sides[2].matched ? 2 : 1])};
}

void run_export(const Flags& flags) {
  ExportOptions options = flags.options;
  options.data_type = kDataTypes.at(flags.data_type);
  options.nms = kNmsKinds.at(flags.nms);
  if (flags.graph == "static") options.graph = GraphKind::kStatic;
  if (flags.outputs == "plain") options.outputs = OutputKind::kPlain;
  options.verify = !flags.no_verify;
  ModelArguments model = flags.model;
  std::vector<std::string> sides;
  for (const std::string& word : flags.image_size) {
    (word.find('=') == std::string::npos ? sides : model.options.overrides).push_back(word);
  }
  if (!flags.image_size.empty()) options.image_size = parse_size(sides);
  export_model(open_checkpoint(model.path, model.options), options);
}

}  // namespace

void describe_export(CLI::App& app) {
  const auto flags = std::make_shared<Flags>();
  ExportOptions& options = flags->options;
  app.description("Writes a checkpoint as one ONNX file for TensorRT, DeepStream or ONNX Runtime.");
  add_model_options(app, flags->model);
  app.get_option("--model")->description("A checkpoint or a run's folder");
  app.add_option("-o,--output", options.output, "FILE.onnx")->required();
  app.add_option("--data_type", flags->data_type, "The precision of the layers")
      ->transform(CLI::IsMember(kDataTypes, CLI::ignore_case))
      ->capture_default_str();
  app.add_option("--batch_size", options.batch_size, "Images in a batch")->capture_default_str();
  app.add_option("--image_size", flags->image_size, "HEIGHT WIDTH, if not the trained size")
      ->type_name("SIDE");
  app.add_option("--graph", flags->graph,
                 "static has no RoiAlign, no NMS operator and a free batch size")
      ->check(CLI::IsMember({"standard", "static"}))
      ->capture_default_str();
  app.add_option("--outputs", flags->outputs,
                 "TAO's tensors, or uint8 RGB in and boxes, scores, labels and masks out")
      ->check(CLI::IsMember({"tao", "plain"}))
      ->capture_default_str();
  app.add_option("--nms", flags->nms, "ONNX's operator, or TensorRT's EfficientNMS_TRT")
      ->check(CLI::IsMember(kNmsKinds))
      ->capture_default_str();
  app.add_option("--opset", options.opset, "16 or 17")->capture_default_str();
  app.add_flag("--no_verify", flags->no_verify, "Do not run the file beside the checkpoint");

  CalibrationOptions& calibration = options.calibration;
  app.add_option("--cal_image_dir", calibration.images, "Images for INT8, if not the training set");
  app.add_option("--cal_images", calibration.max_images, "How many of them to use")
      ->capture_default_str();
  app.add_option("--cal_cache_file", calibration.cache_file,
                 "TensorRT's calibration cache, if not FILE.cal.bin");
  app.add_option("--cal_json_file", calibration.json_file, "Also write the ranges as JSON");
  app.add_flag("--force_ptq", calibration.ignore_qat, "Calibrate a model that trained with QAT");

  app.add_flag("--gen_ds_config", options.deepstream.enabled,
               "Write DeepStream's nvinfer_config.txt and labels.txt beside the model");
  app.add_option("--engine_file", options.engine.file, "Build this TensorRT engine with trtexec");
  app.add_option("--workspace", options.engine.workspace_mib, "MiB that TensorRT may use to build")
      ->capture_default_str();
  app.callback([flags] { run_export(*flags); });
}

}  // namespace maskwright::cli
