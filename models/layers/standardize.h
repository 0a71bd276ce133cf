#pragma once

#include <maskwright/models/op.h>

namespace maskwright {

/// The ONNX form of (x - mean) / deviation along one axis, in FP32, since FP16 overflows in the
/// squares. The result is in `step.type`, of the first input's shape.
[[nodiscard]] inline exporting::Value standardize(const OnnxStep& step,
                                                  const exporting::Ints& shape, int64_t axis,
                                                  double epsilon) {
  exporting::Builder& b = step.graph;
  const exporting::Shaped& in = step.inputs[0];
  const exporting::Attributes along{{"axes", exporting::Ints{axis}}};
  exporting::Value x = b.cast(in.value, exporting::Type::kFloat);
  if (shape != in.shape) x = b.reshape(x, shape);
  const auto centred = b.op("Sub", {x, b.op("ReduceMean", {x}, along)});
  const auto variance = b.op("ReduceMean", {b.op("Mul", {centred, centred})}, along);
  const auto deviation =
      b.op("Sqrt", {b.op("Add", {variance, b.scalar(static_cast<float>(epsilon))})});
  const auto y = b.op("Div", {centred, deviation});
  return b.cast(shape == in.shape ? y : b.reshape(y, in.shape), step.type);
}

}  // namespace maskwright
