#pragma once

#include <array>
#include <vector>

#include <maskwright/core/ops/execution.h>
#include <maskwright/core/ops/kernels/detection_options.h>
#include <maskwright/core/ops/nms.h>

/// Choosing boxes, for a whole batch at once, with fixed shapes and without waiting for the device.
/// Nothing here has a gradient.
namespace maskwright::ops {

struct Ranking {
  Tensor scores;   // fp32 [N, segments, k], best first; -infinity where a segment ran out.
  Tensor indices;  // int32, into the row; -1 where a segment ran out.
};

/// The k best of each segment of each row. Ties go to the lower index; NaN and -infinity are out.
/// scores: [N, sum of lengths].
[[nodiscard]] Ranking top_k(const Tensor& scores, const std::vector<int64_t>& lengths, int64_t k);

/// The anchors of a pyramid of a given size.
struct Anchors {
  std::vector<AnchorLevel> levels;
  std::vector<std::array<int, 2>> sizes;  // Height and width of each level.
  Tensor boxes;                           // [T, 4]
};

/// maps: [N, C, H, W] for each level.
[[nodiscard]] Anchors make_anchors(const std::vector<AnchorLevel>& levels,
                                   const std::vector<Tensor>& maps);

/// Best first. An empty slot has a zero box and label.
struct ScoredBoxes {
  Tensor boxes;   // fp32 [N, R, 4]
  Tensor scores;  // fp32 [N, R]
  Tensor labels;  // int32 [N, R]
};

/// logits: [N, T] and deltas: [N, T, 4], for each anchor. Empty slots score -infinity.
[[nodiscard]] ScoredBoxes propose(const Anchors& anchors, const Tensor& logits,
                                  const Tensor& deltas, const ProposalOptions& options);

/// logits: [N * P, K + 1] and deltas: [N * P, 4 (K + 1)], for P proposals. Empty slots score 0.
[[nodiscard]] ScoredBoxes detect(const ScoredBoxes& proposals, const Tensor& logits,
                                 const Tensor& deltas, const DetectionOptions& options);

/// Writes the RPN's predictions for a level to its anchors from `first` on, without a gradient.
/// map: [N, C, H, W], with the logits of `shapes` anchors, their deltas and padding.
/// logits: fp32 [N, T]. deltas: fp32 [N, T, 4].
void spread_predictions(const Tensor& map, int shapes, int64_t first, const Tensor& logits,
                        const Tensor& deltas);

}  // namespace maskwright::ops
