#pragma once

#include <functional>

#include <maskwright/models/roi_head.h>

namespace maskwright {

/// Gives `work(detections, outputs)`, in which every tensor is [N, R, ...]. On the fast path `work`
/// sees only as many slots as the fullest image needs, and the rest of what it gives is zero.
[[nodiscard]] Tensors on_filled_slots(const Rois& detections, const Tensors& outputs,
                                      const std::function<Tensors(Rois, Tensors)>& work);

}  // namespace maskwright
