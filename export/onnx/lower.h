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
  std::map<std::string, float> scales;   // Network::scales by the tensors' names.
  std::vector<std::string> float_nodes;  // In an FP16 model, the nodes that must stay FP32.
};

/// Writes a network as ONNX and checks it against the rules of ONNX and of TensorRT.
[[nodiscard]] OnnxModel lower(const Network& network, const Description& description,
                              const ExportOptions& options);

}  // namespace maskwright::exporting
