#include <algorithm>
#include <numeric>

#include <maskwright/core/log.h>
#include <maskwright/core/onnx/rules.h>
#include <maskwright/data/image/pixels.h>
#include <maskwright/export/onnx/lower.h>
#include <maskwright/export/onnx/task_export.h>

namespace maskwright::exporting {

namespace {

/// Every value's first dimension is a multiple of the batch size.
Ints batched(Ints shape, int batch_size) {
  shape.at(0) *= batch_size;
  return shape;
}

Shared shared_for(const Spec& spec) {
  const Preprocessing preprocessing = preprocessing_for(spec);
  return {.input_scale = preprocessing.scale, .bgr = preprocessing.bgr};
}

Value add_input(Builder& b, const Graph& graph, const Spec& spec, int batch_size) {
  const Ints images = batched(graph.shapes[0], batch_size);
  return b.input(preprocessing_for(spec).input, {images[0], images[3], images[1], images[2]});
}

/// The pixels themselves; the graph takes their offsets off.
Value add_plain_input(Builder& b, const Graph& graph, const Spec& spec, int batch_size) {
  const Value pixels = b.input(kPlainInput, batched(graph.shapes[0], batch_size),
                               has_pixel_range(spec) ? Type::kFloat : Type::kUInt8);
  b.enter("input");
  std::vector<float> mean(spec.model.input_channels);
  for (size_t c = 0; c < mean.size(); ++c)
    mean[c] = static_cast<float>(spec.model.pixel_mean[c % 3]);
  return b.op("Transpose", {b.op("Sub", {b.cast(pixels, Type::kFloat), b.floats(mean)})},
              {{"perm", Ints{0, 3, 1, 2}}});
}

std::set<int> values_of(const std::map<std::string, int>& sources) {
  std::set<int> values;
  for (const auto& [name, value] : sources) values.insert(value);
  return values;
}

void warn_of_large_tensors(const Graph& graph, int batch_size, int64_t samples_a_cell) {
  int64_t largest = 0;
  for (const Node& node : graph.nodes) {
    const int64_t factor = node.op->role() == Op::Role::kPooling ? samples_a_cell : 1;
    for (const int value : node.outputs) {
      const Ints& shape = graph.shapes[value];
      largest =
          std::max(largest, std::accumulate(shape.begin(), shape.end(), factor, std::multiplies{}));
    }
  }
  if (largest * batch_size > kMaxTensorElements) {
    log_warning("a tensor has {} elements and TensorRT allows {}; export a smaller batch or image",
                largest * batch_size, kMaxTensorElements);
  }
}

}  // namespace

Lowered lower_nodes(Builder& b, const Network& network, const Value& input, std::set<int> wanted,
                    int batch_size, Shared shared) {
  const Graph& graph = network.graph;
  const auto is_wanted = [&](const Node& node) {
    return std::ranges::any_of(node.outputs, [&](int value) { return wanted.contains(value); });
  };
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (is_wanted(*node)) wanted.insert(node->inputs.begin(), node->inputs.end());
  }

  Lowered result{Values(graph.shapes.size()), std::vector<float>(graph.nodes.size())};
  result.values[0] = input;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (!is_wanted(node)) continue;
    const std::string& layer = node.op->layer;
    const size_t known_floats = b.float_nodes().size();
    b.enter(fmt::format("{}_{}", layer.empty() ? "n" : layer, index));
    OnnxStep step{b,     {},    {}, network.half_nodes.contains(index) ? Type::kHalf : Type::kFloat,
                  layer, shared};
    for (const int value : node.inputs)
      step.inputs.push_back({result.values[value], batched(graph.shapes[value], batch_size)});
    for (const int value : node.outputs)
      step.output_shapes.push_back(batched(graph.shapes[value], batch_size));
    shared.quantization =
        network.int8_nodes.contains(index) ? &network.int8_nodes.at(index) : nullptr;
    shared.peak = 0;
    const Values made = node.op->to_onnx(step);
    if (made.size() != node.outputs.size()) {
      refuse("{}: its ONNX form gives {} values for {} outputs", node.op->name(), made.size(),
             node.outputs.size());
    }
    for (size_t i = 0; i < made.size(); ++i) result.values[node.outputs[i]] = made[i];
    result.peaks[index] = shared.peak;
    // Between Q and DQ nodes, layers are FP32 in name alone.
    if (const Op::Role role = node.op->role();
        !network.int8_nodes.empty() && (role == Op::Role::kMaps || role == Op::Role::kPlacing))
      b.keep_float_nodes(known_floats);
  }
  return result;
}

std::vector<float> rehearse(const Graph& graph, const Spec& spec) {
  Builder b(ExportOptions().opset);
  Shared shared = shared_for(spec);
  shared.rehearsal = true;
  const Lowered lowered =
      lower_nodes(b, {graph}, add_input(b, graph, spec, 1),
                  values_of(task<TaskExport>(spec).sources(graph, false)), 1, shared);
  if (const auto broken = broken_rules(b.model()); !broken.empty()) {
    refuse(
        "TensorRT could not build an export of this model: {}. Change that layer's ONNX form, or "
        "train with train.exportable: false",
        broken.front());
  }
  return lowered.peaks;
}

OnnxModel lower(const Network& network, const Description& description,
                const ExportOptions& options) {
  const Graph& graph = network.graph;
  const Spec& spec = description.spec;
  const int batch_size = description.batch_size;
  const int64_t samples =
      options.graph == GraphKind::kStatic ? spec.model.roi_align.sampling_ratio : 1;
  warn_of_large_tensors(graph, batch_size, samples * samples);
  const TaskExport& ending = task<TaskExport>(spec);
  const std::map<std::string, int> sources = ending.sources(graph, description.plain);

  Builder b(options.opset);
  Shared shared = description.plain ? Shared() : shared_for(spec);
  shared.nms = options.nms;
  shared.graph = options.graph;
  const Value input = (description.plain ? add_plain_input : add_input)(b, graph, spec, batch_size);
  // DeepStream makes any file's batch dynamic, from 1 up to its size.
  if (description.free_batch || batch_size > 1)
    b.free_batch({input, {batch_size}}, description.free_batch);
  const Values values =
      lower_nodes(b, network, input, values_of(sources), batch_size, shared).values;
  b.enter("output");
  std::map<std::string, Shaped> made;
  for (const auto& [name, value] : sources)
    made[name] = {b.cast(values[value], Type::kFloat), batched(graph.shapes[value], batch_size)};
  OnnxModel result;
  if (description.free_batch) {
    const Ints& sizes = graph.shapes[0];
    result.free_input = description.plain ? kPlainInput : preprocessing_for(spec).input;
    result.image_shape =
        description.plain ? Ints{sizes[1], sizes[2], sizes[3]} : Ints{sizes[3], sizes[1], sizes[2]};
  }
  for (const auto& [name, output] : ending.outputs(b, made, description)) {
    b.output(name, output.value, output.shape);
    result.outputs.push_back(name);
  }

  if (const auto broken = broken_rules(b.model()); !broken.empty()) {
    throw std::runtime_error("the exported graph breaks a rule of TensorRT: " + broken.front());
  }
  for (const auto& [value, scale] : network.scales) {
    if (!values[value].name.empty()) result.scales[values[value].name] = scale;
  }
  if (!network.half_nodes.empty()) result.float_nodes = b.float_nodes();
  result.bytes = b.finish(to_metadata(description));
  return result;
}

}  // namespace maskwright::exporting
