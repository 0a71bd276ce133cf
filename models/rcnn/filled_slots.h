#pragma once

#include <functional>

#include <maskwright/core/ops/detection/windows.h>
#include <maskwright/models/roi_head.h>

namespace maskwright {

/// Pools some levels for the slots that the heads are working on.
using Pooler = std::function<Tensor(const std::vector<Tensor>& levels, const Tensor& boxes,
                                    const RoiAlignOptions&)>;

/// Gives `work(detections, outputs, pooler)`, in which every tensor is [N, R, ...]. On the fast
/// path `work` may see the batch's filled slots as those of one image; it must not move their
/// boxes.
[[nodiscard]] Tensors on_filled_slots(
    const Rois& detections, const Tensors& outputs,
    const std::function<Tensors(Rois, Tensors, const Pooler&)>& work);

}  // namespace maskwright
