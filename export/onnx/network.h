#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include <maskwright/core/array.h>
#include <maskwright/models/graph.h>

namespace maskwright::exporting {

/// INT8 steps run from -127 to 127, so a scale is a range divided by this.
inline constexpr float kInt8Steps = 127;

/// float32, with BatchNorm folded in.
struct LayerWeights {
  Array weight;
  Array bias;
};

struct Quantization {
  float input_scale = 0;
  std::vector<float> weight_scales;  // One for each output channel.
  Array bias;                        // Takes the place of the layer's.
};

/// All that lowering needs to know of a model, without LibTorch.
struct Network {
  Graph graph;                                 // Recorded on a batch of one image.
  std::map<std::string, LayerWeights> layers;  // By the names that the nodes give.
  std::set<size_t> half_nodes;                 // Those that compute in FP16.
  std::map<size_t, Quantization> int8_nodes;
  std::map<int, float> scales;  // Of values, for the calibration cache.
};

/// The name of the layer whose weights `op` uses; empty if it has none.
[[nodiscard]] inline std::string layer_of(const Op& op) {
  return std::visit(
      [](const auto& block) -> std::string {
        if constexpr (requires { block.layer; }) return block.layer;
        return {};
      },
      op);
}

template <typename... Ops>
[[nodiscard]] bool is_any_of(const Op& op) {
  return (std::holds_alternative<Ops>(op) || ...);
}

}  // namespace maskwright::exporting
