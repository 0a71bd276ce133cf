#pragma once

#include <map>

#include <maskwright/core/onnx/nms_kind.h>
#include <maskwright/models/op.h>

namespace maskwright::exporting {

/// A pyramid's levels packed into one map, each with a border that repeats its edge.
struct Atlas {
  struct Place {
    int64_t x = 0;  // Of the level's first cell.
    int64_t y = 0;
    int64_t width = 0;
    int64_t height = 0;
  };
  Value map;
  std::vector<Place> levels;
  int64_t channels = 0;
  int64_t width = 0;
  int64_t height = 0;
};

struct Quantization {
  float input_scale = 0;
  std::vector<float> weight_scales;  // One for each output channel.
  Array bias;                        // Takes the place of the layer's.
  float residual_scale = 0;          // Of what is added to the product; 0 leaves that unrounded.
};

/// What the library's own ops need beside their OnnxStep.
struct Shared {
  NmsKind nms = NmsKind::kStandard;
  GraphKind graph = GraphKind::kStandard;
  float input_scale = 1;  // The file's input has its offsets taken off, and this one factor.
  bool bgr = false;
  std::map<std::vector<std::string>, Atlas> atlases;  // By the names of their levels.
  const Quantization* quantization = nullptr;         // Of the op in hand; null unless it is INT8.

  bool rehearsal = false;  // Weights are measured, and not written.
  float peak = 0;          // Their largest magnitude in the op in hand.
};

}  // namespace maskwright::exporting
