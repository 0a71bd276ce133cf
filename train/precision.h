#pragma once

#include <maskwright/core/log.h>
#include <maskwright/core/ops/device.h>
#include <maskwright/core/ops/gpu_features.h>

namespace maskwright {

/// Refuses a precision that `device` cannot train in.
inline void check_precision(const Spec& spec, at::Device device) {
  if (spec.precision != Precision::kFp8) return;
  if (!gpu_has(device, GpuFeature::kHopper) || !gpu_has(device, GpuFeature::kBf16)) {
    refuse("precision: fp8 needs a Hopper GPU (H100, H200), but this is the {}; set precision=auto",
           describe(device));
  }
  if (!spec.fast_path) refuse("precision: fp8 needs fast_path; set one of them to its default");
}

}  // namespace maskwright
