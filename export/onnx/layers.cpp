#include <algorithm>

#include <maskwright/export/onnx/layers.h>

namespace maskwright::exporting {
namespace {

Value activate(Builder& b, const Value& x, Activation activation) {
  switch (activation) {
    case Activation::kRelu:
      return b.op("Relu", {x});
    case Activation::kSigmoid:
      return b.op("Sigmoid", {x});
    case Activation::kSilu:
      return b.op("Mul", {x, b.op("Sigmoid", {x})});
    case Activation::kNone:
      break;
  }
  return x;
}

/// Rounds to symmetric INT8 steps. Weights too pass through both nodes, which is the one form that
/// every TensorRT since 8 takes. `shape` is that of `scale`.
Value quantize(Builder& b, const Value& x, const Value& scale, const Ints& shape,
               const Attributes& axis = {}) {
  const Value zero = b.constant(Type::kInt8, shape, std::string(shape.empty() ? 1 : shape[0], 0));
  return b.op("DequantizeLinear", {b.op("QuantizeLinear", {x, scale, zero}, axis), scale, zero},
              axis);
}

/// The input, weight and bias of a convolution or a matrix product.
Values product_inputs(Builder& b, const Value& x, const Array& weight, int64_t output_axis,
                      const Operands& in) {
  const Value stored = b.weights(weight, x.type);
  if (in.quantization == nullptr) return {x, stored, b.weights(in.weights->bias, x.type)};
  const Quantization& q = *in.quantization;
  return {quantize(b, x, b.scalar(q.input_scale), {}),
          quantize(b, stored, b.floats(q.weight_scales), {std::ssize(q.weight_scales)},
                   {{"axis", output_axis}}),
          b.weights(q.bias, x.type)};
}

Attributes window(int kernel, int stride, int padding) {
  return {
      {"kernel_shape", Ints(2, kernel)}, {"strides", Ints(2, stride)}, {"pads", Ints(4, padding)}};
}

}  // namespace

Value lower_layer(Builder& b, const op::Conv& op, const Operands& in) {
  Attributes attributes = window(op.kernel, op.stride, op.padding);
  attributes["dilations"] = Ints(2, op.dilation);
  attributes["group"] = op.depthwise ? in.inputs[0].shape[1] : int64_t{op.groups};
  Value y =
      b.op(op.transposed ? "ConvTranspose" : "Conv",
           product_inputs(b, in.x(), in.weights->weight, op.transposed ? 1 : 0, in), attributes);
  if (in.inputs.size() > 1) y = b.op("Add", {y, in.inputs[1].value});
  return activate(b, y, op.activation);
}

Value lower_layer(Builder& b, const op::Linear& op, const Operands& in) {
  Array weight = in.weights->weight;
  weight.shape = {weight.shape[0], static_cast<int64_t>(weight.size()) / weight.shape[0]};
  const Ints& shape = in.inputs[0].shape;
  const Value x = shape.size() == 2 ? in.x() : b.reshape(in.x(), {shape[0], weight.shape[1]});
  const Value y = b.op("Gemm", product_inputs(b, x, weight, 0, in), {{"transB", int64_t{1}}});
  return activate(b, y, op.activation);
}

Value lower_layer(Builder& b, const op::BatchNorm& op, const Operands& in) {
  const auto by_channel = [&](Array numbers) {
    numbers.shape = {1, static_cast<int64_t>(numbers.size()), 1, 1};
    return b.weights(numbers, in.x().type);
  };
  const Value scaled = b.op("Mul", {in.x(), by_channel(in.weights->weight)});
  return activate(b, b.op("Add", {scaled, by_channel(in.weights->bias)}), op.activation);
}

Value lower_layer(Builder& b, const op::Activate& op, const Operands& in) {
  return activate(b, in.x(), op.activation);
}

Value lower_layer(Builder& b, const op::Add& /*op*/, const Operands& in) {
  return b.op("Add", {in.x(), in.inputs[1].value});
}

Value lower_layer(Builder& b, const op::Multiply& /*op*/, const Operands& in) {
  return b.op("Mul", {in.x(), in.inputs[1].value});
}

Value lower_layer(Builder& b, const op::Pool& op, const Operands& in) {
  Attributes attributes = window(op.kernel, op.stride, op.padding);
  if (op.kind == op::Pool::Kind::kMax) return b.op("MaxPool", {in.x()}, attributes);
  attributes["count_include_pad"] = int64_t{1};
  return b.op("AveragePool", {in.x()}, attributes);
}

Value lower_layer(Builder& b, const op::GlobalAveragePool& /*op*/, const Operands& in) {
  return b.op("GlobalAveragePool", {in.x()});
}

Value lower_layer(Builder& b, const op::Upsample& op, const Operands& in) {
  const auto factor = static_cast<float>(op.factor);
  const Attributes nearest{{"mode", "nearest"},
                           {"nearest_mode", "floor"},
                           {"coordinate_transformation_mode", "asymmetric"}};
  const Attributes linear{{"mode", "linear"}, {"coordinate_transformation_mode", "half_pixel"}};
  return b.op("Resize", {in.x(), Value{}, b.floats({1, 1, factor, factor})},
              op.bilinear ? linear : nearest);
}

Value lower_layer(Builder& b, const op::Pad& op, const Operands& in) {
  const auto [left, right, top, bottom] = op.left_right_top_bottom;
  const auto added = [](int amount) { return int64_t{std::max(amount, 0)}; };
  const Ints& shape = in.inputs[0].shape;
  Value y = in.x();
  if (std::min(top, bottom) < 0) y = b.slice(y, 2, added(-top), shape[2] - added(-bottom));
  if (std::min(left, right) < 0) y = b.slice(y, 3, added(-left), shape[3] - added(-right));
  if (std::ranges::max(op.left_right_top_bottom) <= 0) return y;
  return b.op("Pad",
              {y, b.ints({0, 0, added(top), added(left), 0, 0, added(bottom), added(right)})});
}

Value lower_layer(Builder& b, const op::Concat& /*op*/, const Operands& in) {
  Values maps;
  for (const Shaped& input : in.inputs) maps.push_back(input.value);
  return b.concat(maps, 1);
}

Value lower_layer(Builder& b, const op::Shuffle& op, const Operands& in) {
  const Ints& shape = in.inputs[0].shape;
  const Value groups = b.reshape(in.x(), {shape[0], op.groups, -1, shape[2], shape[3]});
  return b.reshape(b.op("Transpose", {groups}, {{"perm", Ints{0, 2, 1, 3, 4}}}), shape);
}

}  // namespace maskwright::exporting
