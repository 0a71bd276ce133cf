#pragma once

#include <span>

#include <maskwright/export/onnx/detection.h>
#include <maskwright/export/onnx/network.h>

/// The blocks of models/graph.h that make one map of others. Each computes in its inputs' type.
namespace maskwright::exporting {

struct Operands {
  std::span<const Shaped> inputs;
  const LayerWeights* weights = nullptr;       // Null for a block without.
  const Quantization* quantization = nullptr;  // Null unless it computes in INT8.

  [[nodiscard]] const Value& x() const { return inputs[0].value; }
};

Value lower_layer(Builder& b, const op::Conv& op, const Operands& in);
Value lower_layer(Builder& b, const op::Linear& op, const Operands& in);
Value lower_layer(Builder& b, const op::BatchNorm& op, const Operands& in);
Value lower_layer(Builder& b, const op::Activate& op, const Operands& in);
Value lower_layer(Builder& b, const op::Add& op, const Operands& in);
Value lower_layer(Builder& b, const op::Multiply& op, const Operands& in);
Value lower_layer(Builder& b, const op::Pool& op, const Operands& in);
Value lower_layer(Builder& b, const op::GlobalAveragePool& op, const Operands& in);
Value lower_layer(Builder& b, const op::Upsample& op, const Operands& in);
Value lower_layer(Builder& b, const op::Pad& op, const Operands& in);
Value lower_layer(Builder& b, const op::Concat& op, const Operands& in);
Value lower_layer(Builder& b, const op::Shuffle& op, const Operands& in);

}  // namespace maskwright::exporting
