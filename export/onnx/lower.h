#pragma once

#include <map>
#include <string>
#include <vector>

#include <maskwright/export/export.h>
#include <maskwright/export/onnx/network.h>
#include <maskwright/runtime/onnx/interface.h>

namespace maskwright::exporting {

struct OnnxModel {
  std::string bytes;
  std::vector<std::string> outputs;
  std::string free_input;               // With a free batch, the input's name;
  Ints image_shape;                     // and its other sizes.
  std::map<std::string, float> scales;  // Network::scales by the tensors' names.
  std::vector<std::string>
      float_nodes;  // In a model with FP16 layers, the nodes that must stay FP32.
};

struct Lowered {
  Values values;             // By Graph value; without a name where it was not needed.
  std::vector<float> peaks;  // By node: the largest magnitude among its weights.
};

/// Writes the nodes that the `wanted` values need.
[[nodiscard]] Lowered lower_nodes(Builder& b, const Network& network, const Value& input,
                                  std::set<int> wanted, int batch_size, Shared shared = {});

/// Lowers a model without its weights, and refuses what would stop an export. Returns the peaks.
std::vector<float> rehearse(const Graph& graph, const Spec& spec);

/// Writes a network as ONNX and checks it against the rules of ONNX and of TensorRT.
[[nodiscard]] OnnxModel lower(const Network& network, const Description& description,
                              const ExportOptions& options);

}  // namespace maskwright::exporting
