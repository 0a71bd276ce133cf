#include <ATen/ATen.h>

#include <maskwright/core/ops/maps/convolution.h>
#include <maskwright/core/ops/maps/resample.h>
#include <maskwright/models/blocks.h>
#include <maskwright/models/recorder.h>

namespace maskwright::blocks {
namespace {

Tensor recorded(Op op, const std::vector<Tensor>& inputs, Tensor output) {
  record_node(std::move(op), inputs, {output});
  return output;
}

}  // namespace

Tensor normalize(const Tensor& images, const ModelSpec& spec) {
  const op::Normalize op{{spec.pixel_mean.begin(), spec.pixel_mean.begin() + spec.input_channels},
                         {spec.pixel_std.begin(), spec.pixel_std.begin() + spec.input_channels}};
  return recorded(op, {images}, ops::normalize(images, op.mean, op.deviation));
}

Tensor activate(const Tensor& x, Activation activation) {
  if (activation == Activation::kNone) return x;
  return recorded(op::Activate{activation}, {x}, ops::activate(x, activation));
}

Tensor add(const Tensor& a, const Tensor& b) { return recorded(op::Add{}, {a, b}, a + b); }

Tensor multiply(const Tensor& x, const Tensor& factor) {
  return recorded(op::Multiply{}, {x, factor}, x * factor);
}

Tensor max_pool(const Tensor& x, int kernel, int stride, int padding) {
  return recorded(op::Pool{op::Pool::Kind::kMax, kernel, stride, padding}, {x},
                  ops::max_pool(x, kernel, stride, padding));
}

Tensor average_pool(const Tensor& x, int kernel, int stride, int padding) {
  return recorded(op::Pool{op::Pool::Kind::kAverage, kernel, stride, padding}, {x},
                  at::avg_pool2d(x, {kernel, kernel}, {stride, stride}, {padding, padding}));
}

Tensor global_average_pool(const Tensor& x) {
  return recorded(op::GlobalAveragePool{}, {x}, x.mean({2, 3}, /*keepdim=*/true));
}

Tensor upsample(const Tensor& x, int factor, bool bilinear) {
  return recorded(op::Upsample{factor, bilinear}, {x},
                  bilinear ? at::upsample_bilinear2d(x, {x.size(2) * factor, x.size(3) * factor},
                                                     /*align_corners=*/false)
                           : ops::upsample_nearest(x, factor));
}

Tensor pad(const Tensor& x, int left, int right, int top, int bottom) {
  return recorded(op::Pad{{left, right, top, bottom}}, {x},
                  at::constant_pad_nd(x, {left, right, top, bottom}));
}

Tensor concat(const std::vector<Tensor>& maps) {
  return recorded(op::Concat{}, maps, at::cat(maps, 1));
}

Tensor shuffle(const Tensor& x, int groups) {
  const Tensor pixels = x.permute({0, 2, 3, 1});
  return recorded(
      op::Shuffle{groups}, {x},
      pixels.unflatten(3, {groups, -1}).transpose(3, 4).flatten(3).permute({0, 3, 1, 2}));
}

Tensor classify(const Tensor& logits) {
  const Tensor labels = logits.size(1) == 1 ? logits.select(1, 0) > 0 : logits.argmax(1);
  return recorded(op::Classify{}, {logits}, labels.to(at::kByte).contiguous());
}

}  // namespace maskwright::blocks
