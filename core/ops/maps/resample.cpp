#include <maskwright/core/ops/differentiable.h>
#include <maskwright/core/ops/kernels/resample.h>
#include <maskwright/core/ops/launch.h>
#include <maskwright/core/ops/maps/resample.h>

namespace maskwright::ops {
namespace {

using kernels::kLanes;

constexpr int kLargestFusedPool = 16;  // A choice within a window must fit in a byte.

kernels::MapShape shape_of(const Tensor& map) {
  return {extent(map, 2), extent(map, 3), extent(map, 1)};
}

void resample(const Tensor& small, const Tensor& large, int factor, bool backward) {
  launch(small.device(),
         kernels::Upsample{small.numel() / kLanes, element_of(small), shape_of(small),
                           shape_of(large), factor, backward, pointer(small), pointer(large)});
}

/// The numbers reach the device as arguments of kernels, since a CUDA graph can hold no copy.
Tensor normalize_plainly(const Tensor& images, std::span<const float> mean,
                         std::span<const float> deviation) {
  const Tensor numbers = at::empty({2, images.size(3)}, images.options().dtype(at::kFloat));
  for (int64_t c = 0; c < images.size(3); ++c) {
    numbers.select(1, c).narrow(0, 0, 1).fill_(mean[c]);
    numbers.select(1, c).narrow(0, 1, 1).fill_(deviation[c]);
  }
  const Tensor output = at::sub(images.contiguous(), numbers[0]).div_(numbers[1]);
  return output.to(execution().dtype).permute({0, 3, 1, 2});
}

}  // namespace

Tensor normalize(const Tensor& images, std::span<const float> mean,
                 std::span<const float> deviation) {
  const bool bytes = images.scalar_type() == at::kByte;
  TORCH_CHECK((bytes || images.scalar_type() == at::kFloat) && images.dim() == 4 &&
                  images.size(3) == std::ssize(mean),
              "normalize: got ", images.scalar_type(), " ", images.sizes(),
              ", want uint8 or float32 [N, H, W, ", mean.size(), "]");
  if (!bytes || mean.size() > 3 || images.numel() % kernels::NormalizePixels::kWidth != 0)
    return normalize_plainly(images, mean, deviation);
  const Tensor pixels = packed(images.flatten()).view(images.sizes());
  const Tensor output = at::empty(
      pixels.sizes(), pixels.options().dtype(pixels.is_cuda() ? execution().dtype : at::kFloat));
  kernels::NormalizePixels kernel{pixels.numel() / kernels::NormalizePixels::kWidth,
                                  element_of(output),
                                  extent(pixels, 3),
                                  {},
                                  {},
                                  pointer<uint8_t>(pixels),
                                  pointer(output)};
  std::copy(mean.begin(), mean.end(), kernel.mean);
  std::ranges::transform(deviation, kernel.factor, [](float one) { return 1 / one; });
  launch(pixels.device(), kernel);
  return output.to(execution().dtype).permute({0, 3, 1, 2});
}

Tensor max_pool(const Tensor& input, int kernel, int stride, int padding) {
  if (!can_fuse(input) || kernel > kLargestFusedPool) {
    return at::max_pool2d(input, {kernel, kernel}, {stride, stride}, {padding, padding});
  }
  const Tensor x = packed(input);
  const auto pooled = [&](int64_t dim) {
    return (extent(x, dim) + 2 * padding - kernel) / stride + 1;
  };
  const kernels::PoolShape shape{
      shape_of(x), {pooled(2), pooled(3), extent(x, 1)}, kernel, stride, padding};
  const bool training = needs_gradient(x);
  return differentiable(
      {x},
      [&](TensorVector& saved) {
        const Tensor y = empty_map({x.size(0), x.size(1), shape.to.height, shape.to.width}, x);
        saved = {training ? at::empty({y.numel()}, y.options().dtype(at::kByte)) : Tensor()};
        launch(x.device(), kernels::MaxPool{y.numel() / kLanes, element_of(x), shape, pointer(x),
                                            pointer(y), pointer<kernels::Choices>(saved[0])});
        return TensorVector{y};
      },
      [shape, sizes = x.sizes().vec()](const TensorVector& saved, const TensorVector& gradients) {
        const Tensor gradient = packed(gradients[0]);
        const Tensor result = empty_map(sizes, gradient);
        launch(result.device(),
               kernels::MaxPoolBackward{result.numel() / kLanes, element_of(result), shape,
                                        pointer(gradient), pointer<kernels::Choices>(saved[0]),
                                        pointer(result)});
        return TensorVector{result};
      })[0];
}

Tensor upsample_nearest(const Tensor& input, int factor) {
  const std::array<int64_t, 2> grown{input.size(2) * factor, input.size(3) * factor};
  if (!can_fuse(input)) return at::upsample_nearest2d(input, grown);
  const Tensor x = packed(input);
  return differentiable(
      {x},
      [&](TensorVector& /*saved*/) {
        const Tensor y = empty_map({x.size(0), x.size(1), grown[0], grown[1]}, x);
        resample(x, y, factor, /*backward=*/false);
        return TensorVector{y};
      },
      [factor, sizes = x.sizes().vec()](const TensorVector& /*saved*/,
                                        const TensorVector& gradients) {
        const Tensor result = empty_map(sizes, gradients[0]);
        resample(result, packed(gradients[0]), factor, /*backward=*/true);
        return TensorVector{result};
      })[0];
}

}  // namespace maskwright::ops
