#pragma once

#include <ATen/ATen.h>

#include <optional>
#include <vector>

#include <maskwright/core/ops/device.h>
#include <maskwright/tests/support/catch.h>

namespace maskwright::testing {

/// The GPU, or nothing and a note that the test is skipped: `auto gpu = find_gpu(); if (!gpu)
/// return;`
inline std::optional<at::Device> find_gpu() {
  const at::Device device = open_device("auto");
  if (device.is_cuda()) return device;
  skip("a GPU");
  return std::nullopt;
}

struct Placement {
  at::Device device;
  at::ScalarType dtype;
  double tolerance;  // For `distance`.

  [[nodiscard]] Tensor put(const Tensor& tensor) const {
    return tensor.detach().to(device, dtype).clone();
  }
};

/// fp32 on the CPU and, where there is a GPU, each type on it.
inline std::vector<Placement> placements() {
  std::vector<Placement> all{{at::kCPU, at::kFloat, 1e-4}};
  if (const at::Device device = open_device("auto"); device.is_cuda()) {
    all.insert(
        all.end(),
        {{device, at::kFloat, 1e-4}, {device, at::kBFloat16, 1e-2}, {device, at::kHalf, 2e-3}});
  }
  return all;
}

/// |got - wanted| / |wanted|. A `wanted` of all zeros gives no number, so it cannot pass.
inline double distance(const Tensor& got, const Tensor& wanted) {
  REQUIRE(got.sizes() == wanted.sizes());
  const Tensor reference = wanted.detach().to(at::kCPU, at::kDouble);
  return ((got.detach().to(at::kCPU, at::kDouble) - reference).norm() / reference.norm())
      .item<double>();
}

inline bool same(const Tensor& a, const Tensor& b) { return a.cpu().equal(b.cpu()); }

/// Values that bf16 and fp16 hold exactly.
inline Tensor coarse_noise(at::IntArrayRef sizes) { return (at::randn(sizes) * 16).round() / 16; }

/// [images, count, 4] within a square of side `extent`, of all sizes.
inline Tensor random_boxes(int64_t images, int64_t count, double extent) {
  const Tensor corner = at::rand({images, count, 2}) * extent;
  const Tensor size = (at::rand({images, count, 1}) * std::log(extent)).exp() *
                      (0.5 + at::rand({images, count, 2}));
  return at::cat({corner - size / 2, corner + size / 2}, 2).clamp(0, extent);
}

}  // namespace maskwright::testing
