#pragma once

#include <span>

#include <maskwright/core/ops/detection/boxes.h>
#include <maskwright/models/onnx_shared.h>

namespace maskwright {

namespace blocks {

/// `ops::propose`, recorded. While recording, `maps` are what `logits` and `deltas` were made of:
/// [N, A, H, W] for each level, then [N, 4 A, H, W] for each, with channel 4 a + i.
[[nodiscard]] ops::ScoredBoxes propose(const ops::Anchors& anchors, const Tensor& logits,
                                       const Tensor& deltas, const std::vector<Tensor>& maps,
                                       const ProposalOptions& options);

/// `ops::detect`, recorded.
[[nodiscard]] ops::ScoredBoxes detect(const ops::ScoredBoxes& proposals, const Tensor& logits,
                                      const Tensor& deltas, const DetectionOptions& options);

/// boxes: [N, R, 4]. deltas: [N * R, 4]. The result is clipped to an input of that height and
/// width.
[[nodiscard]] Tensor move_boxes(const Tensor& boxes, const Tensor& deltas,
                                const DeltaWeights& weights, std::array<int64_t, 2> input_size);

/// The fp32 mean of several heads' logits.
[[nodiscard]] Tensor vote(const std::vector<Tensor>& logits);

}  // namespace blocks

/// Their ONNX forms, in FP32.
namespace exporting {

/// Gives `count` proposals an image. An empty slot's score is kEmptyScore.
Values lower_propose(Builder& b, const std::vector<AnchorLevel>& anchor_levels,
                     const ProposalOptions& options, std::span<const Shaped> inputs, int64_t count,
                     NmsKind nms, GraphKind graph);

/// Gives `count` detections an image. Labels are int64.
Values lower_detect(Builder& b, const DetectionOptions& options, std::span<const Shaped> inputs,
                    int64_t count, NmsKind nms, GraphKind graph);

}  // namespace exporting

}  // namespace maskwright
