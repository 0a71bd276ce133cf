#pragma once

#include <array>
#include <vector>

// Boxes are x1 y1 x2 y2 in input pixels throughout, and a box's width is x2 - x1.
namespace maskwright {

/// The anchors of one pyramid level. Anchor (y * width + x) * A + a is shape a, centred at
/// ((x + offset) * stride, (y + offset) * stride).
struct AnchorLevel {
  int stride = 0;
  float offset = 0.5F;
  std::vector<std::array<float, 2>> sizes;  // Width and height of each of the A shapes.
};

/// Deltas dx dy dw dh, each first divided by its weight, move a box's centre by dx * width and
/// multiply its width by exp(min(dw, kMaxLogScale)).
using DeltaWeights = std::array<float, 4>;
inline constexpr float kMaxLogScale = 4.135166556742356F;  // log(1000 / 16)

/// On each level: take the pre_nms_top_k best anchors, apply their deltas, clip to the input, drop
/// boxes with a side of min_size or less, and run NMS. Then keep the post_nms_top_k best of all.
struct ProposalOptions {
  int height = 0;  // Of the input.
  int width = 0;
  int pre_nms_top_k = 1000;
  int post_nms_top_k = 1000;
  float nms_iou = 0.7F;
  float min_size = 0;
};

/// Softmax; take the pre_nms_top_k best pairs of a valid proposal and a class above 0; apply that
/// class's deltas; clip to the input; drop scores of score_threshold or less and boxes with a side
/// of kMinDetectionSize or less; run NMS within each class; keep the max_detections best.
struct DetectionOptions {
  int height = 0;  // Of the input.
  int width = 0;
  DeltaWeights weights{10, 10, 5, 5};
  float score_threshold = 0.05F;
  int pre_nms_top_k = 2048;
  float nms_iou = 0.5F;
  int max_detections = 100;
};
inline constexpr float kMinDetectionSize = 1e-2F;

}  // namespace maskwright
