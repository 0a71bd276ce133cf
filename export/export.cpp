#include <ATen/ATen.h>
#include <torch/utils.h>

#include <maskwright/core/log.h>
#include <maskwright/export/export.h>
#include <maskwright/export/onnx/compare.h>
#include <maskwright/export/onnx/lower.h>
#include <maskwright/export/onnx/outputs.h>
#include <maskwright/export/onnx/rules.h>
#include <maskwright/export/onnx/runtime.h>
#include <maskwright/export/onnx_predictor.h>
#include <maskwright/export/precision.h>
#include <maskwright/models/layers.h>
#include <maskwright/models/recorder.h>

namespace maskwright {
namespace {

using namespace exporting;

constexpr int kOverflowSamples = 8;

/// The checkpoint as it is to be exported. It shares its weights with the original.
Checkpoint adjusted(Checkpoint checkpoint, const ExportOptions& options) {
  Spec& spec = checkpoint.spec;
  if (options.image_size) spec.data.image_size = options.image_size;
  if (!spec.data.image_size) refuse("the checkpoint has no image size; give --image_size");
  validate(spec);
  if (options.calibration.ignore_qat) {
    spec.model.enable_qat = false;
    std::erase_if(checkpoint.weights,
                  [](const auto& entry) { return entry.first.ends_with(".input_range"); });
  }
  return checkpoint;
}

std::map<std::string, LayerWeights> folded_weights(const Model& model, const Graph& graph) {
  const auto modules = model.named_modules("", false);
  std::map<std::string, LayerWeights> layers;
  for (const Node& node : graph.nodes) {
    const std::string name = layer_of(node.op);
    if (name.empty() || layers.contains(name)) continue;
    const auto& module = *modules[name];
    const auto [weight, bias] = is_any_of<op::BatchNorm>(node.op) ? module.as<BatchNorm>()->folded()
                                                                  : module.as<Layer>()->folded();
    if (!weight.isfinite().all().item<bool>() || !bias.isfinite().all().item<bool>()) {
      refuse("the weights of {} are not finite: training diverged; export an earlier checkpoint",
             name);
    }
    layers[name] = {to_array(weight), to_array(bias)};
  }
  return layers;
}

/// Records the model on `image` and keeps its outputs, which saves a second pass.
Graph record_predicting(Model& model, const Array& image, Arrays& prediction) {
  // Which values are outputs is known only afterwards. Maps are too large to keep, and the only
  // output with four dimensions, the masks, is made last.
  std::map<int, Tensor> kept;
  Graph graph = record(model, to_tensor(image), [&](int value, const Tensor& tensor) {
    std::erase_if(kept, [](const auto& entry) { return entry.second.dim() == 4; });
    kept[value] = tensor;
  });
  for (const auto& [name, value] : graph.outputs) prediction[name] = to_array(kept.at(value));
  return graph;
}

/// `prediction` receives what the checkpoint makes of the first sample.
Network capture(const Checkpoint& checkpoint, const Samples& samples, const ExportOptions& options,
                Arrays& prediction) {
  const torch::NoGradGuard no_gradients;
  const auto model = load_model(checkpoint);
  Network network{.graph = record_predicting(*model, samples[0], prediction)};
  network.layers = folded_weights(*model, network.graph);
  if (options.data_type == DataType::kFp16) {
    choose_fp16(*model, samples, network);
  } else if (options.data_type == DataType::kInt8) {
    if (checkpoint.spec.model.enable_qat) {
      adopt_qat(*model, network);
    } else {
      calibrate_int8(*model, samples, network);
    }
    const auto products = std::ranges::count_if(network.graph.nodes, [](const Node& node) {
      return is_any_of<op::Conv, op::Linear>(node.op);
    });
    log_info("{} of {} layers compute in INT8", network.int8_nodes.size(), products);
  }
  return network;
}

/// Runs the file's bytes on `image`, repeated to fill a batch.
Difference verify(const OnnxModel& model, const Array& image, const Arrays& expected,
                  const ExportOptions& options) {
  const Array batch = to_array(to_tensor(image).expand({options.batch_size, -1, -1, -1}));
  return compare(expected, make_predictor(model.bytes, options.output)->predict(batch).get());
}

}  // namespace

void export_model(const Checkpoint& original, const ExportOptions& given) {
  const ExportOptions options = resolved(given);
  const Checkpoint checkpoint = adjusted(original, options);
  const Spec& spec = checkpoint.spec;
  for (const std::string& limit : exporting::tensorrt_limits_passed(spec)) log_warning("{}", limit);

  const CalibrationOptions& calibration = options.calibration;
  const Samples samples =
      options.data_type == DataType::kInt8 && !spec.model.enable_qat
          ? Samples::for_calibration(spec, calibration.images, calibration.max_images)
          : Samples::at_hand(spec, calibration.images,
                             options.data_type == DataType::kFp16 ? kOverflowSamples : 1);
  const Description description{spec, checkpoint.classes, options.batch_size};
  Arrays expected;
  const OnnxModel model =
      lower(capture(checkpoint, samples, options, expected), description, options);

  std::string verdict;
  if (options.nms == NmsKind::kEfficient && spec.task == TaskKind::kMaskRcnn) {
    verdict = "not compared with the checkpoint: only TensorRT runs EfficientNMS_TRT";
  } else if (!options.verify) {
    verdict = "not compared with the checkpoint";
  } else if (!has_onnx_runtime()) {
    verdict = "not compared with the checkpoint: ONNX Runtime is not installed";
  } else {
    verdict = fmt::format("largest difference from the checkpoint, on {}: {}", samples.name(0),
                          describe(verify(model, samples[0], expected, options)));
  }
  write_outputs(model, description, options);
  log_info("{}", verdict);
}

}  // namespace maskwright
