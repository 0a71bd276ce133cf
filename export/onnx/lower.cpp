#include <algorithm>
#include <numeric>

#include <maskwright/core/log.h>
#include <maskwright/core/onnx/rules.h>
#include <maskwright/export/onnx/layers.h>
#include <maskwright/export/onnx/lower.h>
#include <maskwright/export/onnx/roi_align.h>

namespace maskwright::exporting {
namespace {

class Lowering {
 public:
  Lowering(const Network& network, const Description& description, const ExportOptions& options)
      : network_(network),
        description_(description),
        preprocessing_(preprocessing_for(description.spec)),
        nms_(options.nms),
        b_(options.opset),
        values_(network.graph.shapes.size()) {}

  OnnxModel run() {
    const Ints images = shape(0);
    values_[0] = b_.input(preprocessing_.input, {images[0], images[3], images[1], images[2]});
    for (index_ = 0; index_ < network_.graph.nodes.size(); ++index_) {
      const std::string layer = layer_of(node().op);
      b_.enter(fmt::format("{}_{}", layer.empty() ? "n" : layer, index_));
      const Values made = std::visit([this](const auto& op) { return lower(op); }, node().op);
      for (size_t i = 0; i < made.size(); ++i) values_[node().outputs[i]] = made[i];
    }
    b_.enter("output");
    if (result_.outputs.empty()) add_detection_outputs();

    if (const auto broken = broken_rules(b_.model()); !broken.empty()) {
      throw std::runtime_error("the exported graph breaks a rule of TensorRT: " + broken.front());
    }
    for (const auto& [value, scale] : network_.scales) {
      if (!values_[value].name.empty()) result_.scales[values_[value].name] = scale;
    }
    if (!network_.half_nodes.empty()) result_.float_nodes = b_.float_nodes();
    result_.bytes = b_.finish(to_metadata(description_));
    return std::move(result_);
  }

 private:
  [[nodiscard]] const Node& node() const { return network_.graph.nodes[index_]; }

  /// Every value's first dimension is a multiple of the batch size.
  [[nodiscard]] Ints shape(int value) const {
    Ints sizes = network_.graph.shapes[value];
    sizes[0] *= description_.batch_size;
    return sizes;
  }

  Shaped read(int value, Type type) { return {b_.cast(values_[value], type), shape(value)}; }

  std::vector<Shaped> read(std::span<const int> values, Type type) {
    std::vector<Shaped> all;
    for (const int value : values) all.push_back(read(value, type));
    return all;
  }

  template <typename Layer>
  Values lower(const Layer& op) {
    const auto inputs =
        read(node().inputs, network_.half_nodes.contains(index_) ? Type::kHalf : Type::kFloat);
    Operands operands{.inputs = inputs};
    if constexpr (requires { op.layer; }) operands.weights = &network_.layers.at(op.layer);
    if (network_.int8_nodes.contains(index_)) {
      operands.quantization = &network_.int8_nodes.at(index_);
    }
    return {lower_layer(b_, op, operands)};
  }

  /// The input has its offsets taken off and one scale for all channels; this does the rest.
  Values lower(const op::Normalize& op) {
    Value x = values_[node().inputs[0]];
    if (preprocessing_.bgr) x = b_.gather(x, b_.ints({2, 1, 0}), 1);
    std::vector<float> factors(preprocessing_.offsets.size());
    for (size_t c = 0; c < factors.size(); ++c) {
      factors[c] = 1 / (preprocessing_.scale * op.deviation[c]);
    }
    return {b_.op("Mul", {x, b_.floats(factors, {1, std::ssize(factors), 1, 1})})};
  }

  Values lower(const op::Propose& op) {
    const int64_t count = shape(node().outputs[0])[1];
    return lower_propose(b_, op, read(node().inputs, Type::kFloat), count, nms_);
  }

  Values lower(const op::Detect& op) {
    const int64_t count = shape(node().outputs[0])[1];
    return lower_detect(b_, op, read(node().inputs, Type::kFloat), count, nms_);
  }

  Values lower(const op::RoiAlign& op) {
    const std::vector<int> levels(node().inputs.begin(), node().inputs.end() - 1);
    if (!atlases_.contains(levels)) {
      const bool half = std::ranges::all_of(
          levels, [&](int level) { return values_[level].type == Type::kHalf; });
      atlases_[levels] = pack_levels(b_, read(levels, half ? Type::kHalf : Type::kFloat));
    }
    const Shaped boxes = read(node().inputs.back(), Type::kFloat);
    return {lower_roi_align(b_, op.options, atlases_[levels], boxes)};
  }

  /// DeepStream's parser picks the plane, so the file gives them all.
  Values lower(const op::SelectClass& /*op*/) {
    const Shaped masks = read(node().inputs[0], Type::kFloat);
    masks_.shape = shape(node().inputs[1]);
    masks_.shape.insert(masks_.shape.end(), masks.shape.begin() + 1, masks.shape.end());
    masks_.value = b_.reshape(masks.value, masks_.shape);
    return {};
  }

  Values lower(const op::Classify& /*op*/) {
    const auto [logits, sizes] = read(node().inputs[0], Type::kFloat);
    if (sizes[1] == 1) {
      add_output(kSigmoidOutput, {b_.op("Sigmoid", {logits}), sizes});
    } else {
      // int32, because TensorRT 10 would keep an int64 output, which earlier versions narrowed.
      const Value best = b_.cast(b_.op("ArgMax", {logits}, {{"axis", int64_t{1}}}), Type::kInt32);
      const Ints pixels{sizes[0], sizes[2], sizes[3], 1};
      add_output(kLabelsOutput, {b_.reshape(best, pixels), pixels});
    }
    return {};
  }

  Shaped model_output(const std::string& name) {
    for (const auto& [key, value] : network_.graph.outputs) {
      if (key == name) return read(value, Type::kFloat);
    }
    refuse("the model gives neither a map of classes nor `{}`, so it cannot be exported", name);
  }

  void add_detection_outputs() {
    const auto [scores, sizes] = model_output("scores");
    const int64_t images = sizes[0];
    const int64_t count = sizes[1];
    const Value boxes = b_.gather(model_output("boxes").value, b_.ints({1, 0, 3, 2}), 2);
    const Value labels = b_.reshape(model_output("labels").value, {images, count, 1});
    const Value rows = b_.concat({boxes, labels, b_.reshape(scores, {images, count, 1})}, 2);
    add_output(kDetectionsOutput, {rows, {images, count, 6}});
    if (masks_.shape.empty()) {
      // The parser insists on masks. One positive logit makes each the whole box.
      masks_.shape = {images, count, std::ssize(description_.classes) + 1, 1, 1};
      masks_.value =
          b_.op("Expand", {b_.reshape(scores, {images, count, 1, 1, 1}), b_.ints(masks_.shape)});
    }
    add_output(kMasksOutput, masks_);
  }

  void add_output(const std::string& name, const Shaped& output) {
    b_.output(name, output.value, output.shape);
    result_.outputs.push_back(name);
  }

  const Network& network_;
  const Description& description_;
  Preprocessing preprocessing_;
  NmsKind nms_;
  Builder b_;
  size_t index_ = 0;  // Of the node being lowered.
  Values values_;
  std::map<std::vector<int>, Atlas> atlases_;
  Shaped masks_;
  OnnxModel result_;
};

void warn_of_large_tensors(const Graph& graph, int batch_size) {
  int64_t largest = 0;
  for (const Ints& shape : graph.shapes) {
    largest = std::max(largest,
                       std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies{}));
  }
  if (largest * batch_size > kMaxTensorElements) {
    log_warning("a tensor has {} elements and TensorRT allows {}; export a smaller batch or image",
                largest * batch_size, kMaxTensorElements);
  }
}

}  // namespace

OnnxModel lower(const Network& network, const Description& description,
                const ExportOptions& options) {
  warn_of_large_tensors(network.graph, description.batch_size);
  return Lowering(network, description, options).run();
}

}  // namespace maskwright::exporting
