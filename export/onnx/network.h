#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include <maskwright/core/array.h>
#include <maskwright/models/graph.h>
#include <maskwright/models/layers/product.h>
#include <maskwright/models/onnx_shared.h>

namespace maskwright::exporting {

/// All that lowering needs to know of a model.
struct Network {
  Graph graph;  // Recorded on a batch of one image.

  std::set<size_t> half_nodes;  // Those that compute in FP16.
  std::map<size_t, Quantization> int8_nodes;
  std::map<int, float> scales;  // Of values, for the calibration cache.
};

}  // namespace maskwright::exporting
