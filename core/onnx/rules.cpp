#include <fmt/format.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include <maskwright/core/onnx/rules.h>

namespace maskwright::exporting {
namespace {

/// All are in the operator list of onnx-tensorrt 8.5. If, Loop and NonZero are left out for their
/// shapes, which depend on the data, and BatchNormalization because it should have been folded.
bool is_allowed(const std::string& kind) {
  // clang-format off
  static const std::set<std::string> kKinds{
      "Abs", "Add", "And", "ArgMax", "Atan", "AveragePool", "Cast", "Ceil", "Clip", "Concat", "Conv",
      "ConvTranspose", "Cos", "CumSum", "DepthToSpace", "DequantizeLinear", "Div",
      "EfficientNMS_TRT", "Elu", "Equal", "Erf", "Exp", "Expand", "Flatten", "Floor", "Gather",
      "GatherElements", "Gemm", "GlobalAveragePool", "GlobalMaxPool", "Greater", "GridSample",
      "HardSigmoid", "Identity", "InstanceNormalization", "LeakyRelu", "Less", "Log", "LogSoftmax",
      "MatMul", "Max", "MaxPool", "Min", "Mul", "Neg", "NonMaxSuppression", "Not", "Or", "PRelu",
      "Pad", "Pow", "QuantizeLinear", "Reciprocal", "ReduceL2", "ReduceMax", "ReduceMean",
      "ReduceMin", "ReduceSum", "Relu", "Reshape", "Resize", "RoiAlign", "ScatterElements", "Selu",
      "Sigmoid", "Sin", "Slice", "Softmax", "Softplus", "Softsign", "SpaceToDepth", "Split", "Sqrt",
      "Squeeze", "Sub", "Sum", "Tanh", "Tile", "TopK", "Transpose", "Unsqueeze", "Where"};
  // clang-format on
  return kKinds.contains(kind);
}

class Checker {
 public:
  explicit Checker(const onnx::GraphProto& graph) {
    for (const auto& tensor : graph.initializer()) constants_[tensor.name()] = &tensor;
    for (const auto& node : graph.node()) check(node);
    for (const auto& info : graph.input()) check(info);
    for (const auto& info : graph.output()) check(info);
  }

  std::vector<std::string> broken;

 private:
  void require(bool holds, const std::string& name, const std::string& rule) {
    if (!holds) broken.push_back(name + ": " + rule);
  }

  /// A node's input as numbers; empty unless it is a constant.
  template <typename T>
  [[nodiscard]] std::vector<T> constant(const onnx::NodeProto& node, int input) const {
    if (input >= node.input_size() || !constants_.contains(node.input(input))) return {};
    const std::string& bytes = constants_.at(node.input(input))->raw_data();
    std::vector<T> numbers(bytes.size() / sizeof(T));
    std::memcpy(numbers.data(), bytes.data(), numbers.size() * sizeof(T));
    return numbers;
  }

  void check(const onnx::NodeProto& node) {
    const std::string& kind = node.op_type();
    require(is_allowed(kind), node.name(), kind + " is not allowed");
    if (kind == "TopK") {
      const auto k = constant<int64_t>(node, 1);
      require(k.size() == 1 && k[0] <= kMaxTopK, node.name(),
              fmt::format("TopK needs a constant K under {}", kTopKLimit));
    } else if (kind == "RoiAlign") {
      const auto fixed = [](const auto& a) { return a.name() == "sampling_ratio" && a.i() > 0; };
      require(std::ranges::any_of(node.attribute(), fixed), node.name(),
              "RoiAlign needs a sampling ratio");
    } else if (kind == "QuantizeLinear" || kind == "DequantizeLinear") {
      const auto scales = constant<float>(node, 1);
      const auto zeros = constant<int8_t>(node, 2);
      require(!scales.empty() && std::ranges::all_of(scales, [](float s) { return s > 0; }) &&
                  zeros == std::vector<int8_t>(scales.size()),
              node.name(), "quantization needs positive scales and zero points of 0");
    }
    follow_lengths(node);
  }

  /// What NMS gives may be padded and then cut to a constant length, and nothing else.
  void follow_lengths(const onnx::NodeProto& node) {
    const std::string& kind = node.op_type();
    const bool reads_unsized = std::ranges::any_of(
        node.input(), [&](const std::string& name) { return unsized_.contains(name); });
    if (kind == "NonMaxSuppression" || (kind == "Concat" && reads_unsized)) {
      unsized_.insert(node.output(0));
    } else if (reads_unsized) {
      require(kind == "Gather" && !unsized_.contains(node.input(1)), node.name(),
              "it reads the output of NMS before that has a fixed size");
    }
  }

  void check(const onnx::ValueInfoProto& info) {
    const auto& sizes = info.type().tensor_type().shape().dim();
    require(!unsized_.contains(info.name()) &&
                std::ranges::all_of(sizes,
                                    [&](const auto& size) {
                                      return size.dim_value() > 0 ||
                                             (&size == &sizes[0] && size.dim_param() == "N");
                                    }),
            info.name(), "its shape is not static");
  }

  std::map<std::string, const onnx::TensorProto*> constants_;
  std::set<std::string> unsized_;
};

}  // namespace

std::vector<std::string> broken_rules(const onnx::ModelProto& model) {
  return Checker(model.graph()).broken;
}

}  // namespace maskwright::exporting
