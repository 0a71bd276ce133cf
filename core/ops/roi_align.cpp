#include <maskwright/core/ops/detection/anchor_grid.h>
#include <maskwright/core/ops/detection/windows.h>
#include <maskwright/core/ops/differentiable.h>
#include <maskwright/core/ops/gpu_features.h>
#include <maskwright/core/ops/kernels/roi_align.h>
#include <maskwright/core/ops/launch.h>
#include <maskwright/core/ops/roi_align.h>

namespace maskwright::ops {
namespace {

kernels::Pyramid pyramid_of(const TensorVector& maps) {
  kernels::Pyramid pyramid{extent(maps[0], 0), extent(maps[0], 1), static_cast<int>(maps.size())};
  for (int level = 0; level < pyramid.levels; ++level) {
    pyramid.height[level] = extent(maps[level], 2);
    pyramid.width[level] = extent(maps[level], 3);
    pyramid.maps[level] = pointer(maps[level]);
  }
  return pyramid;
}

kernels::WindowSet set_of(const Windows& windows, const Tensor& pooled) {
  return {extent(windows.levels, 1),
          windows.size,
          windows.samples,
          windows.margin,
          pointer<int32_t>(windows.levels),
          pointer<kernels::Window>(windows.grids),
          pointer(pooled),
          pointer<int64_t>(windows.rows)};
}

Windows empty_windows(const Tensor& slots, int size, int samples, float margin) {
  return {at::empty({slots.size(0), slots.size(1)}, slots.options().dtype(at::kInt)),
          at::empty({slots.size(0), slots.size(1), 4}, slots.options().dtype(at::kFloat)), size,
          samples, margin};
}

Tensor pool_forward(const TensorVector& maps, const Windows& windows) {
  const int64_t channels = maps[0].size(1);
  Tensor pooled = empty_map(
      {windows.kept.value_or(windows.levels.numel()), channels, windows.size, windows.size},
      maps[0]);
  const int64_t bins = int64_t{windows.size} * windows.size;
  const auto run = [&]<int N, int kParts>() {
    if (channels % (int64_t{N} * kParts) != 0) return false;
    launch(pooled.device(),
           kernels::PoolWindows<N, kParts>{windows.levels.numel() * bins * channels / N / kParts,
                                           element_of(pooled), pyramid_of(maps),
                                           set_of(windows, pooled), pooled.size(0) * bins});
    return true;
  };
  constexpr int kLanes = kernels::kLanes;
  if (pooled.is_cpu() ? run.operator()<8 * kLanes, 1>() : run.operator()<kLanes, 2>())
    return pooled;
  if (!run.operator()<kLanes, 1>()) run.operator()<1, 1>();
  return pooled;
}

TensorVector pool_backward(const std::vector<std::vector<int64_t>>& shapes,
                           const std::vector<Windows>& sets, TensorVector gradients) {
  TensorVector maps;
  for (const auto& shape : shapes) maps.push_back(empty_map(shape, gradients[0]));
  kernels::PoolWindowsBackward kernel{element_of(maps[0]), pyramid_of(maps),
                                      static_cast<int>(sets.size())};
  for (int s = 0; s < kernel.set_count; ++s) {
    gradients[s] = packed(gradients[s]);
    kernel.sets[s] = set_of(sets[s], gradients[s]);
  }
  kernel.matrices = gpu_has(maps[0].device(), GpuFeature::kAmpere);
  launch(maps[0].device(), kernel);
  return maps;
}

void check_pyramid(const TensorVector& levels, const std::vector<Windows>& sets) {
  TORCH_CHECK(!levels.empty() && levels.size() <= kernels::kMaxLevels && !sets.empty() &&
                  sets.size() <= kernels::kMaxWindowSets,
              "pool: got ", levels.size(), " levels and ", sets.size(), " sets, want 1 to ",
              kernels::kMaxLevels, " and 1 to ", kernels::kMaxWindowSets);
  for (const Tensor& level : levels) {
    TORCH_CHECK(level.dim() == 4 && level.sizes().slice(0, 2) == levels[0].sizes().slice(0, 2) &&
                    level.options().type_equal(levels[0].options()) &&
                    level.size(2) * level.size(3) > 0,
                "pool: got levels ", levels[0].sizes(), " and ", level.sizes(),
                ", want [N, C, H, W] with one N, C and type");
    TORCH_CHECK(
        c10::multiply_integers(level.sizes().slice(1)) <= std::numeric_limits<int32_t>::max(),
        "pool: got a level ", level.sizes(),
        ", want fewer than 2^31 values an image; lower the image size");
  }
  for (const Windows& windows : sets) {
    TORCH_CHECK(windows.levels.size(0) == levels[0].size(0) &&
                    windows.levels.device() == levels[0].device(),
                "pool: got boxes for ", windows.levels.size(0), " images on ",
                windows.levels.device(), ", want ", levels[0].size(0), " on ", levels[0].device());
  }
}

}  // namespace

Windows box_windows(const Tensor& boxes, int64_t level_count, const RoiAlignOptions& options) {
  TORCH_CHECK(boxes.dim() == 3 && boxes.size(2) == 4, "roi_align: got boxes ", boxes.sizes(),
              ", want [N, R, 4]");
  TORCH_CHECK(options.output_size > 0 && options.sampling_ratio > 0, "roi_align: got output_size ",
              options.output_size, " and sampling_ratio ", options.sampling_ratio,
              ", want both above 0");
  const Tensor input = packed(boxes.detach(), at::kFloat);
  Windows windows = empty_windows(input, options.output_size, options.sampling_ratio, 1);
  launch(boxes.device(),
         kernels::BoxWindows{windows.levels.numel(), pointer<kernels::Box>(input),
                             options.output_size, options.min_level, static_cast<int>(level_count),
                             options.aligned, pointer<int32_t>(windows.levels),
                             pointer<kernels::Window>(windows.grids)});
  return windows;
}

Windows anchor_windows(const Anchors& anchors, const Tensor& indices, int size) {
  const Tensor input = packed(indices, at::kLong);
  Windows windows = empty_windows(input, size, 1, 0);
  launch(input.device(),
         kernels::AnchorWindows{input.numel(), pointer<int64_t>(input), grid_of(anchors), size,
                                pointer<int32_t>(windows.levels),
                                pointer<kernels::Window>(windows.grids)});
  return windows;
}

TensorVector pool(const TensorVector& levels, const std::vector<Windows>& sets) {
  check_pyramid(levels, sets);
  TensorVector maps;
  std::vector<std::vector<int64_t>> shapes;
  for (const Tensor& level : levels) {
    maps.push_back(packed(has_kernels(level) ? level : level.to(at::kFloat)));
    shapes.push_back(level.sizes().vec());
  }
  TensorVector pooled = differentiable(
      maps,
      [&](TensorVector& /*saved*/) {
        TensorVector outputs;
        for (const Windows& windows : sets) outputs.push_back(pool_forward(maps, windows));
        return outputs;
      },
      [shapes, sets](const TensorVector& /*saved*/, const TensorVector& gradients) {
        return pool_backward(shapes, sets, gradients);
      });
  for (Tensor& output : pooled) output = output.to(levels[0].scalar_type());
  return pooled;
}

Tensor roi_align(const TensorVector& levels, const Tensor& boxes, const RoiAlignOptions& options) {
  return pool(levels, {box_windows(boxes, std::ssize(levels), options)})[0];
}

}  // namespace maskwright::ops
