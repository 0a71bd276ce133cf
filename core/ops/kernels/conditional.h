#pragma once

#include <maskwright/core/ops/kernels/kernel.h>

namespace maskwright::kernels {

/// Whether `capture_if` works in this build.
[[nodiscard]] bool has_conditional_nodes();

/// Adds a node to the graph that `outer` is capturing. It holds what `queue` puts on `inner`, which
/// is not capturing yet, and runs only when the device's `*choice` is `wanted`.
void capture_if(const int32_t* choice, int wanted, Stream outer, Stream inner,
                const std::function<void()>& queue);

}  // namespace maskwright::kernels
