#pragma once

#include <maskwright/core/ops/execution.h>

namespace maskwright::ops {

/// boxes: [N, R, 4] and scores: [N, R], sorted best first. labels: [N, R], or undefined for one
/// class. Returns the scores with -infinity for each box that a kept one overlaps by more than
/// `threshold`.
[[nodiscard]] Tensor nms(const Tensor& boxes, const Tensor& scores, const Tensor& labels,
                         double threshold);

}  // namespace maskwright::ops
