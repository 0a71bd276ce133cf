#pragma once

#include <cstdint>

#include <maskwright/core/ops/execution.h>
#include <maskwright/core/ops/kernels/detection_options.h>

/// Training targets, made on the device. core/batch_layout.h describes the batch's tensors.
namespace maskwright::ops {

struct Objects {
  Tensor boxes;   // fp32 [N, G, 4]
  Tensor labels;  // int32 [N, G]
  Tensor keys;    // int64 [N]
};

struct SamplingOptions {
  int samples = 512;
  int max_positives = 128;
  float positive_iou = 0.5F;
  float negative_iou_high = 0.5F;
  float negative_iou_low = 0;
  bool keep_best = false;  // Each object's best boxes are positive, however low their IoU.
  DeltaWeights weights{1, 1, 1, 1};
  uint64_t salt = 0;  // Makes two draws with the same keys differ.
};

/// S slots for each image: the positives, then negatives, then empty slots.
struct Samples {
  Tensor indices;        // int64 [N, S], into the candidates; -1 if empty.
  Tensor labels;         // int64 [N, S]: the object's class, 0 if negative, -1 if empty.
  Tensor objects;        // int32 [N, S]: the object's slot; -1 unless positive.
  Tensor boxes;          // [N, S, 4]
  Tensor target_boxes;   // [N, S, 4]: the object's box; the sample's own unless positive.
  Tensor target_deltas;  // [N, S, 4]; zero unless positive.
};

/// Matches candidates to objects by IoU and draws a uniform sample of each kind.
/// candidates: [N, T, 4], or [T, 4] for all images. Those without area are never drawn.
[[nodiscard]] Samples sample_boxes(const Tensor& candidates, const Objects& objects,
                                   const SamplingOptions& options);

struct MaskTargets {
  Tensor masks;  // fp32 [N, R, size, size], 0 or 1.
  Tensor valid;  // bool [N, R]: the box has an object, and that has an outline.
};

/// Draws each box's object within that box, straight from its polygons or runs.
/// boxes: [N, R, 4]. objects: int32 [N, R], as in Samples.
[[nodiscard]] MaskTargets mask_targets(const Tensor& boxes, const Tensor& objects,
                                       const Tensor& mask_headers, const Tensor& mask_words,
                                       int size);

}  // namespace maskwright::ops
