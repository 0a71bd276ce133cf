#pragma once

#include <span>

#include <maskwright/export/onnx/detection.h>

/// RoiAlign over a pyramid as one ONNX RoiAlign, so that each box is pooled once.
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
};

/// levels: [N, C, H, W] each, finest first, all of one type.
Atlas pack_levels(Builder& b, std::span<const Shaped> levels);

/// boxes: FP32 [N, R, 4], within the input. Returns FP32 [N * R, C, S, S].
Value lower_roi_align(Builder& b, const RoiAlignOptions& options, const Atlas& atlas,
                      const Shaped& boxes);

}  // namespace maskwright::exporting
