#include <maskwright/core/ops/differentiable.h>
#include <maskwright/core/ops/kernels/own_logits.h>
#include <maskwright/core/ops/launch.h>
#include <maskwright/core/ops/maps/own_logits.h>

namespace maskwright::ops {

Tensor own_logits(const Tensor& quarters, const Tensor& weight, const Tensor& bias,
                  const Tensor& labels) {
  TORCH_CHECK(quarters.size(1) == 4 * weight.size(1) && weight.size(1) % kernels::kLanes == 0 &&
                  quarters.size(2) == quarters.size(3) && labels.numel() == quarters.size(0),
              "own_logits: got ", quarters.sizes(), " for weights ", weight.sizes(), " and ",
              labels.numel(), " labels");
  const Tensor x = packed(quarters);
  const int side = extent(x, 2);
  const int width = extent(weight, 1);
  const int parts = x.is_cuda() ? kernels::OwnLogits::kGpuParts : 1;
  const auto forward = [&](TensorVector& saved) {
    saved = {x, packed(weight), packed(labels)};
    const Tensor logits = at::empty({x.size(0), 2 * x.size(2), 2 * x.size(2)}, weight.options());
    launch(x.device(),
           kernels::OwnLogits{logits.numel() * parts, element_of(x), parts, side, width, pointer(x),
                              pointer<int64_t>(saved[2]), pointer<float>(saved[1]),
                              pointer<float>(bias), pointer<float>(logits)});
    return TensorVector{logits};
  };
  const auto backward = [side, width, gate = gate_of(x)](const TensorVector& saved,
                                                         const TensorVector& gradients) {
    const Tensor& features = saved[0];
    const Tensor& all = saved[1];
    const Tensor& classes = saved[2];
    const Tensor gradient = packed(gradients[0]);
    const Tensor to_features = empty_map(features.sizes(), features);
    const Tensor by_roi = at::zeros({features.size(0), width, 1, 1}, all.options());
    launch(features.device(),
           kernels::OwnLogitsBackward{int64_t{4} * side * side, static_cast<int>(by_roi.numel()),
                                      element_of(features), side, width, pointer(features),
                                      pointer<int64_t>(classes), pointer<float>(all),
                                      pointer<float>(gradient), gate && gate->rectified,
                                      pointer(to_features), pointer<float>(by_roi)});
    if (gate) gate->passed = to_features;
    return TensorVector{
        to_features, at::zeros_like(all).index_add_(0, classes, by_roi),
        at::zeros({all.size(0)}, all.options()).index_add_(0, classes, gradient.sum({1, 2}))};
  };
  return differentiable({x, weight, bias}, forward, backward)[0];
}

}  // namespace maskwright::ops
