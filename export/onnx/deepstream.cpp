#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include <maskwright/core/io/json_writer.h>
#include <maskwright/core/io/seal.h>
#include <maskwright/core/log.h>
#include <maskwright/core/task.h>
#include <maskwright/core/text.h>
#include <maskwright/data/image/image.h>
#include <maskwright/export/onnx/deepstream.h>

namespace maskwright::exporting {
namespace {

constexpr const char* kConfigKind = "nvinfer config";
constexpr const char* kStockParsers =
    "/opt/nvidia/deepstream/deepstream/lib/libnvds_infercustomparser.so";
constexpr const char* kCacheHeader = "TRT-8502-EntropyCalibration2\n";

std::string labels_note(std::string_view labels) {
  return fmt::format("# For the labels {:08x}; ", crc32_of(labels));
}

/// As release 0.1 wrote it, and still with the path that it asks the user to change.
bool is_unsealed_config(std::string_view text) {
  return text.starts_with("[property]\ngpu-id=0\ngie-unique-id=1\nonnx-file=") &&
         (text.ends_with("custom-lib-path=libnvds_infercustomparser_tao.so\n\n[class-attrs-all]\n"
                         "pre-cluster-threshold=0.5\n") ||
          text.ends_with("order=1\nsegmentation-threshold=0.0\n") ||
          text.ends_with("order=0\nsegmentation-threshold=0.5\n"));
}

/// nvinfer splits a line at semicolons, skips an empty one, and has no escapes.
std::string label_line(const std::string& name, size_t label) {
  std::string line = name;
  for (char& c : line) {
    if (c == ';') c = ',';
    if (static_cast<unsigned char>(c) < ' ') c = ' ';
  }
  if (line.find_first_not_of(' ') == std::string::npos) line = fmt::format("class {}", label);
  if (line != name)
    log_warning("DeepStream cannot read the name of class {}; it is {}", label, line);
  return line + "\n";
}

/// The config is a GLib key file, and nvinfer reads its paths relative to it.
class Config {
 public:
  explicit Config(const std::filesystem::path& file)
      : folder_(std::filesystem::absolute(file).parent_path()) {}

  template <typename T>
  void set(std::string_view key, const T& value) {
    text += fmt::format("{}={}\n", key, value);
  }

  void set_path(std::string_view key, const std::filesystem::path& file) {
    static const std::map<char, std::string> kEscapes{
        {'\\', "\\\\"}, {'\n', "\\n"}, {'\r', "\\r"}, {'\t', "\\t"}, {' ', "\\s"}};
    const std::string path =
        std::filesystem::proximate(std::filesystem::absolute(file), folder_).string();
    std::string escaped;
    for (const char c : path) escaped += kEscapes.contains(c) ? kEscapes.at(c) : std::string(1, c);
    set(key, escaped);
  }

  std::string text = "[property]\n";

 private:
  std::filesystem::path folder_;
};

void describe_input(Config& config, const Description& description) {
  const Spec& spec = description.spec;
  const Preprocessing p = preprocessing_for(spec);
  const cv::Size size = input_size(spec);
  config.set("batch-size", description.batch_size);
  config.set("infer-dims", fmt::format("{};{};{}", p.offsets.size(), size.height, size.width));
  config.set("model-color-format", p.offsets.size() == 1 ? 2 : static_cast<int>(p.bgr));
  config.set("net-scale-factor", p.scale);
  config.set("offsets", fmt::format("{}", fmt::join(p.offsets, ";")));
  config.set("maintain-aspect-ratio", static_cast<int>(input_fit(spec) != Fit::kStretch));
  config.set("symmetric-padding", static_cast<int>(input_fit(spec) == Fit::kPadCenter));
  config.set("scaling-filter", spec.data.interpolation == Interpolation::kNearest ? 0 : 1);
}

void describe_precision(Config& config, const ExportOptions& options) {
  config.text +=
      "# The file states each layer's precision, and TensorRT then refuses any other mode.\n";
  config.set("strongly-typed", 1);
  config.set("network-mode", 0);
  if (options.data_type == DataType::kInt8)
    config.set_path("int8-calib-file", options.calibration.cache_file);
}

void describe_outputs(Config& config, const Description& description, const OnnxModel& model) {
  const size_t classes = description.classes.size();
  config.set("output-blob-names", fmt::format("{}", fmt::join(model.outputs, ";")));
  if (model.outputs.front() == kLabelsOutput) {
    config.set("network-type", 2);
    config.set("num-detected-classes", classes);
    config.set("parse-segmentation-func-name", "NvDsInferParseCustomPeopleSemSegNet");
    config.set("custom-lib-path", kStockParsers);
    config.set("output-tensor-meta", 1);
    config.set("segmentation-output-order", 1);
    config.set("segmentation-threshold", "0.0");
  } else if (model.outputs.front() == kSigmoidOutput) {
    config.set("network-type", 2);
    config.set("num-detected-classes", 1);  // The built-in parser wants the number of channels.
    config.set("segmentation-output-order", 0);
    config.set("segmentation-threshold", 0.5);
  } else {
    config.set("network-type", 3);
    config.set("num-detected-classes", classes + 1);
    config.set("cluster-mode", 4);
    config.set("output-instance-mask", static_cast<int>(description.spec.model.include_mask));
    config.set("segmentation-threshold", "0.0");
    config.set("parse-bbox-instance-mask-func-name", "NvDsInferParseCustomMrcnnTLTV2");
    config.set("custom-lib-path", kStockParsers);
    config.text += "\n[class-attrs-all]\n";
    config.set("pre-cluster-threshold", 0.5);
  }
}

}  // namespace

std::string labels_text(const Description& description) {
  const Spec& spec = description.spec;
  size_t label = task<TaskTraits>(spec).first_label;
  std::string text = label > 0 ? "BG\n" : "";
  for (const Category& category : description.classes) text += label_line(category.name, label++);
  return text;
}

std::filesystem::path engine_of_nvinfer(const ExportOptions& options) {
  return fmt::format("{}_b{}_gpu0_fp32.engine", options.output.string(), options.batch_size);
}

std::string nvinfer_config(const Description& description, const OnnxModel& model,
                           const ExportOptions& options, std::string_view labels) {
  Config config(options.deepstream.config_file);
  config.set("gpu-id", 0);
  config.set("gie-unique-id", 1);
  config.set_path("onnx-file", options.output);
  config.set_path("model-engine-file",
                  options.engine.file.empty() ? engine_of_nvinfer(options) : options.engine.file);
  config.set_path("labelfile-path", options.deepstream.labels_file);
  describe_input(config, description);
  describe_precision(config, options);
  describe_outputs(config, description, model);
  return sealed(config.text + "\n" + labels_note(labels), kConfigKind, "\n");
}

bool is_nvinfer_config(std::string_view text) {
  return sealed_as(kConfigKind, is_unsealed_config)(text);
}

bool goes_with(std::string_view config, std::string_view labels) {
  if (!is_unsealed_config(config)) return config.find(labels_note(labels)) != config.npos;
  const bool sigmoid = config.ends_with("order=0\nsegmentation-threshold=0.5\n");
  const auto lines = std::ranges::count(labels, '\n') - (sigmoid ? 1 : 0);
  return config.find(fmt::format("\nnum-detected-classes={}\n", lines)) != config.npos &&
         (labels.starts_with("BG\n") || config.find("network-type=3") == config.npos);
}

// TensorRT and TAO write the same first line, but do not end each name with its output's number.
bool is_calibration_cache(std::string_view text) {
  return text.starts_with(kCacheHeader) && (text == kCacheHeader || text.find(".0: ") != text.npos);
}

std::string calibration_cache(const std::map<std::string, float>& scales) {
  std::string text = kCacheHeader;
  for (const auto& [name, scale] : scales) {
    text += fmt::format("{}: {:08x}\n", name, std::bit_cast<uint32_t>(scale));
  }
  return text;
}

std::string calibration_json(const std::map<std::string, float>& scales) {
  std::string text;
  JsonWriter json(text, {.points = true, .indent = 2});
  json.object(JsonLayout::kLines).key("tensor_scales").object(JsonLayout::kLines);
  for (const auto& [name, scale] : scales) json.member(name, scale * kInt8Steps);
  json.end().end();
  return text + '\n';
}

}  // namespace maskwright::exporting
