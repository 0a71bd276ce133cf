#pragma once

#include <c10/core/Device.h>

namespace maskwright {

/// What some cards or builds lack, and the code has another path for.
enum class GpuFeature { kBf16, kFusion, kConditionals, kHopper, kAmpere };

/// False too for those that MASKWRIGHT_WITHOUT names, so that one card can test all paths.
[[nodiscard]] bool gpu_has(c10::Device device, GpuFeature feature);

}  // namespace maskwright
