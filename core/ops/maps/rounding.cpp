#include <maskwright/core/ops/differentiable.h>
#include <maskwright/core/ops/kernels/convolution.h>
#include <maskwright/core/ops/launch.h>
#include <maskwright/core/ops/maps/rounding.h>

namespace maskwright::ops {

Tensor round_to_int8(const Tensor& x, const Tensor& range, bool covers) {
  using Kernel = kernels::RoundToInt8;
  const int64_t run = x.numel() / range.numel();
  const bool by_row = range.numel() == 1 || range.numel() == range.size(0);
  if (!execution().fused || !has_kernels(x) || !by_row || run % kernels::kLanes != 0 ||
      (needs_gradient(x) && !covers)) {
    const Tensor step = range.clamp_min(Kernel::kLeastRange) / Kernel::kSteps;
    const Tensor scaled = x.to(at::kFloat) / step;
    const Tensor held = scaled.clamp(-Kernel::kSteps - 1, Kernel::kSteps);
    // The largest value of a range can come out a hair beyond it, and must keep its gradient.
    const Tensor& passed = covers ? scaled : held;
    const Tensor rounded = (passed + (held.round() - passed).detach()) * step;
    return at::where(range > 0, rounded.to(x.scalar_type()), x);
  }
  return differentiable(
      {x},
      [&](TensorVector& /*saved*/) {
        const Tensor values = packed(x);
        const Tensor rounded = at::empty_like(values);
        launch(x.device(), Kernel{x.numel() / kernels::kLanes, element_of(x),
                                  static_cast<int>(run / kernels::kLanes), pointer(values),
                                  pointer<float>(range), pointer(rounded)});
        return TensorVector{rounded};
      },
      [](const TensorVector& /*saved*/, const TensorVector& gradients) { return gradients; })[0];
}

}  // namespace maskwright::ops
