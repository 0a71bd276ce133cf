#pragma once

#include <maskwright/core/ops/kernels/kernel.h>

namespace maskwright::kernels {

/// Whether `capture_switch` works in this build.
[[nodiscard]] bool has_conditional_nodes();

/// Adds a node to the graph that `outer` is capturing, which runs the case that the device's
/// `*choice` names. A case holds what `queue(index)` puts on `inner`, which is not capturing yet.
/// The last is queued first.
void capture_switch(const int32_t* choice, int count, Stream outer, Stream inner,
                    const std::function<void(int)>& queue);

}  // namespace maskwright::kernels
