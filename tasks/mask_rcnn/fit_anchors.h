#pragma once

#include <maskwright/core/spec.h>

namespace maskwright {

struct Dataset;

/// The spec's anchors with their `auto` scale and ratios chosen: COCO's usual ones, unless others
/// cover clearly more of the objects at `data.image_size`, which must be set.
[[nodiscard]] AnchorSpec fit_anchors(const Spec& spec, const Dataset& train_set);

}  // namespace maskwright
