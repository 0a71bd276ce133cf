#pragma once

#include <span>

#include <maskwright/core/ops/execution.h>

/// Maps are [N, C, H, W]. Each op has a fused kernel and a stock fallback that defines it.
namespace maskwright::ops {

/// images: uint8 or float32 [N, H, W, C], with a mean and a deviation for each channel.
/// Returns a channels-last map in `execution().dtype`.
[[nodiscard]] Tensor normalize(const Tensor& images, std::span<const float> mean,
                               std::span<const float> deviation);

[[nodiscard]] Tensor max_pool(const Tensor& input, int kernel, int stride, int padding);

[[nodiscard]] Tensor upsample_nearest(const Tensor& input, int factor);

}  // namespace maskwright::ops
