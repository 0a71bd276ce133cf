#include <ATen/ATen.h>
#include <torch/utils.h>

#include <maskwright/core/log.h>
#include <maskwright/core/stored_thresholds.h>
#include <maskwright/core/task.h>
#include <maskwright/export/export.h>
#include <maskwright/export/onnx/compare.h>
#include <maskwright/export/onnx/lower.h>
#include <maskwright/export/onnx/outputs.h>
#include <maskwright/export/onnx/task_export.h>
#include <maskwright/export/precision.h>
#include <maskwright/models/recorder.h>
#include <maskwright/runtime/onnx/session.h>
#include <maskwright/runtime/onnx_predictor.h>

namespace maskwright {
namespace {

using namespace exporting;

constexpr int kSamplesAtHand = 8;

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

/// Records the model on `image` and keeps its outputs, which saves a second pass.
Graph record_predicting(Model& model, const Array& image, Arrays& prediction) {
  Tensor last_map;
  Tensors outputs;
  const Observer keep_map = [&](int /*value*/, const Tensor& tensor) {
    if (tensor.dim() == 4) last_map = tensor;
  };
  Graph graph = record(model, to_tensor(image), keep_map, &outputs);
  task<TaskExport>(model.spec).complete_reference(outputs, last_map);
  prediction = to_arrays(outputs);
  return graph;
}

/// `prediction` receives what the checkpoint makes of the first sample.
Network capture(Model& model, const Samples& samples, const ExportOptions& options,
                Arrays& prediction) {
  Network network{.graph = record_predicting(model, samples[0], prediction)};
  rehearse(network.graph, model.spec);
  const CalibrationOptions& calibration = options.calibration;
  if (options.data_type == DataType::kFp16) {
    choose_fp16(model,
                calibration.images.empty()
                    ? samples
                    : Samples::for_calibration(model.spec, calibration.images, kSamplesAtHand),
                network);
  } else if (options.data_type == DataType::kInt8) {
    if (model.spec.model.enable_qat) {
      adopt_qat(network);
    } else {
      calibrate_int8(
          model, Samples::for_calibration(model.spec, calibration.images, calibration.max_images),
          network);
    }
    const auto products = std::ranges::count_if(
        network.graph.nodes, [](const Node& node) { return as_product(*node.op) != nullptr; });
    log_info("{} of {} layers compute in INT8", network.int8_nodes.size(), products);
  }
  if (options.data_type == DataType::kInt8 || calibration.json_file.empty()) return network;
  // TAO writes the ranges at any precision, for an engine that is quantized later.
  if (model.spec.model.enable_qat) {
    adopt_qat(network);
    network.int8_nodes.clear();
  } else {
    measure_ranges(model,
                   Samples::for_calibration(model.spec, calibration.images, calibration.max_images),
                   network);
  }
  return network;
}

/// Runs the file's bytes beside the model until there is enough to judge by, and throws if they
/// differ. `expected` is the model's prediction for the first sample.
std::string verify(const OnnxModel& exported, Model& model, const Samples& samples, Arrays expected,
                   const ExportOptions& options, bool free_batch) {
  const auto predictor = make_predictor(exported.bytes, options.output);
  Comparison comparison(options.data_type);
  size_t seen = 0;
  for (; seen < samples.size() && !comparison.has_enough(); ++seen) {
    const Array image = samples[seen];
    if (seen > 0) record_predicting(model, image, expected);
    // A free batch is tried at another size than it was written for.
    const int other_size = options.batch_size == 1 && seen == 0 ? 2 : 1;
    const Array batch = to_array(
        to_tensor(image).expand({free_batch ? other_size : options.batch_size, -1, -1, -1}));
    comparison.add(expected, predictor->predict(batch).get());
  }
  const std::string where =
      samples.name(0) + (seen > 1 ? fmt::format(" and {} more", seen - 1) : "");
  if (const std::string fault = comparison.fault(); !fault.empty()) {
    throw std::runtime_error(fmt::format(
        "{}: is not written, as it does not give what the checkpoint gives: on {}, {} ({}). {}"
        "--no_verify writes it all the same",
        options.output.string(), where, fault, comparison.describe(),
        options.data_type == DataType::kInt8
            ? "Calibrate on images like those it will see, or take fp16; "
        : options.data_type == DataType::kFp16 ? "Take fp32; "
                                               : ""));
  }
  if (!comparison.has_evidence()) {
    log_warning("the model is sure of nothing on {}, so comparing the file with it shows little",
                where);
  }
  return fmt::format("largest difference from the checkpoint, on {}: {}", where,
                     comparison.describe());
}

}  // namespace

void export_model(const Checkpoint& original, const ExportOptions& given) {
  const ExportOptions options = resolved(given, original.spec);
  const Checkpoint checkpoint = adjusted(original, options);
  const Spec& spec = checkpoint.spec;
  for (const std::string& limit : task<TaskExport>(spec).limits_passed(spec))
    log_warning("{}", limit);

  const torch::NoGradGuard no_gradients;
  const std::shared_ptr<Model> model = load_model(checkpoint);
  const Samples samples = Samples::at_hand(spec, options.calibration.images, kSamplesAtHand);
  const bool plain = options.outputs == OutputKind::kPlain;
  const Description description{.spec = spec,
                                .classes = checkpoint.classes,
                                .batch_size = options.batch_size,
                                .free_batch = plain || options.graph == GraphKind::kStatic,
                                .plain = plain,
                                .thresholds = stored_thresholds(checkpoint)};
  Arrays expected;
  const OnnxModel exported =
      lower(capture(*model, samples, options, expected), description, options);

  std::string verdict;
  if (options.nms == NmsKind::kEfficient && task<TaskTraits>(spec).finds_objects) {
    verdict = "not compared with the checkpoint: only TensorRT runs EfficientNMS_TRT";
  } else if (!options.verify) {
    verdict = "not compared with the checkpoint";
  } else if (!has_onnx_runtime()) {
    verdict = "not compared with the checkpoint: ONNX Runtime is not installed";
  } else {
    verdict =
        verify(exported, *model, samples, std::move(expected), options, description.free_batch);
  }
  write_outputs(exported, description, options);
  log_info("{}", verdict);
}

}  // namespace maskwright
