#pragma once

#include <maskwright/models/neck.h>

namespace maskwright {

/// A feature pyramid. Its layers are `lateralL` and `outputL`, for level L. A level that the
/// backbone lacks is made from the next coarser map by `growL`, or else from the next finer by
/// pooling.
[[nodiscard]] std::shared_ptr<Neck> make_fpn(const Backbone& backbone, const ModelSpec& spec);

[[nodiscard]] bool is_fpn(const Neck& neck);

}  // namespace maskwright
