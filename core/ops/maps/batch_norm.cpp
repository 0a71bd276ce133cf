#include <torch/utils.h>

#include <maskwright/core/ops/differentiable.h>
#include <maskwright/core/ops/kernels/batch_norm.h>
#include <maskwright/core/ops/launch.h>
#include <maskwright/core/ops/maps/batch_norm.h>

namespace maskwright::ops {
namespace {

using kernels::kLanes;
using AllReduce = std::function<void(const Tensor&)>;

Tensor sum_over_ranks(const Tensor& x, const AllReduce& all_reduce) {
  if (!all_reduce) return x;
  const auto summed = [all_reduce](const Tensor& part) {
    const Tensor total = part.clone(at::MemoryFormat::Contiguous);
    all_reduce(total);
    return TensorVector{total};
  };
  return differentiable(
      {x}, [&](TensorVector& /*saved*/) { return summed(x); },
      [summed](const TensorVector& /*saved*/, const TensorVector& gradients) {
        return summed(gradients[0]);
      })[0];
}

Tensor plain_norm(const Tensor& x, const NormTensors& norm, double momentum, const Tensor& valid,
                  const AllReduce& all_reduce) {
  if (!valid.defined() && !all_reduce) {
    return at::batch_norm(x, norm.weight, norm.bias, norm.mean, norm.variance, /*training=*/true,
                          momentum, norm.epsilon, /*cudnn_enabled=*/true);
  }
  const Tensor values = x.to(at::kFloat);
  const Tensor counts =
      (valid.defined() ? valid.to(at::kFloat) : at::ones({x.size(0)}, values.options()))
          .view({-1, 1, 1, 1});
  const Tensor n = sum_over_ranks(counts.sum() * x.size(2) * x.size(3), all_reduce).clamp_min(1);
  const auto average = [&](const Tensor& map) {
    return sum_over_ranks((map * counts).sum({0, 2, 3}, /*keepdim=*/true), all_reduce) / n;
  };
  const Tensor mean = average(values);
  const Tensor variance = average((values - mean).square());
  {
    const torch::NoGradGuard no_gradient;
    const Tensor rate = (n >= 2) * momentum;
    norm.mean.lerp_(mean.flatten(), rate);
    norm.variance.lerp_(variance.flatten() * n / (n - 1).clamp_min(1), rate);
  }
  const Tensor scale = norm.weight.view({1, -1, 1, 1}) * (variance + norm.epsilon).rsqrt();
  return ((values - mean) * scale + norm.bias.view({1, -1, 1, 1})).to(x.scalar_type());
}

kernels::NormInput input_of(const Tensor& x, const Tensor& valid) {
  return {pointer(x), pointer<bool>(valid), extent(x, 2) * extent(x, 3)};
}

TensorVector fused_backward(const TensorVector& saved, const Tensor& output_gradient, bool rectify,
                            bool has_residual, const AllReduce& all_reduce) {
  const Tensor& x = saved[0];
  const Tensor& counted = saved[4];
  const Tensor gradient = packed(output_gradient);
  const int channels = extent(x, 1);
  kernels::NormGradient from{input_of(x, saved[1]), pointer<float>(saved[2]), pointer(gradient),
                             rectify, pointer(saved[3])};
  const Tensor residual_gradient = has_residual ? empty_map(x.sizes(), x) : Tensor();
  const Tensor own = at::zeros({2, channels}, counted.options());
  launch(x.device(), kernels::SumNormGradient{x.numel() / channels, channels, element_of(x), from,
                                              pointer(residual_gradient), pointer<float>(own)});
  if (has_residual) {  // That gradient has passed ReLU, which saves reading the output again.
    from.gradient = pointer(residual_gradient);
    from.rectify = false;
  }
  const Tensor totals = sum_over_ranks(own, all_reduce);
  const Tensor input_gradient = empty_map(x.sizes(), x);
  launch(x.device(), kernels::ApplyNormGradient{x.numel() / kLanes, element_of(x), channels, from,
                                                pointer<float>(totals), pointer<float>(counted),
                                                pointer(input_gradient)});
  return {input_gradient, residual_gradient, own[1], own[0]};
}

Tensor fused_norm(const Tensor& x, const NormTensors& norm, double momentum, const Tensor& residual,
                  bool rectify, const Tensor& valid, const AllReduce& all_reduce) {
  const auto forward = [&](TensorVector& saved) {
    const int channels = extent(x, 1);
    const kernels::NormInput input = input_of(x, valid);
    // The two sums and then the count, so that one message takes all three to the other ranks.
    const Tensor totals = at::zeros({2 * channels + 1}, norm.mean.options());
    const Tensor counted = totals[-1];
    if (valid.defined()) {
      counted.add_(valid.sum(), input.rows_per_image);
    } else {
      counted.fill_(x.numel() / channels);
    }
    launch(x.device(), kernels::SumMoments{x.numel() / channels, channels, element_of(x), input,
                                           pointer<float>(norm.mean), pointer<float>(totals)});
    if (all_reduce) all_reduce(totals);
    const Tensor table = at::empty({kernels::kNormRows, channels}, totals.options());
    launch(x.device(),
           kernels::FinishMoments{channels, pointer<float>(totals), pointer<float>(counted),
                                  pointer<float>(norm.weight), pointer<float>(norm.bias),
                                  static_cast<float>(norm.epsilon), static_cast<float>(momentum),
                                  pointer<float>(norm.mean), pointer<float>(norm.variance),
                                  pointer<float>(table)});
    const Tensor y = empty_map(x.sizes(), x);
    launch(x.device(),
           kernels::ApplyNorm{x.numel() / kLanes, element_of(x), channels, input,
                              pointer<float>(table), pointer(residual), rectify, pointer(y)});
    saved = {x, valid, table, rectify && residual.defined() ? y : Tensor(), counted};
    return TensorVector{y};
  };
  return differentiable({x, residual, norm.weight, norm.bias}, forward,
                        [rectify, has_residual = residual.defined(), all_reduce](
                            const TensorVector& saved, const TensorVector& gradients) {
                          return fused_backward(saved, gradients[0], rectify, has_residual,
                                                all_reduce);
                        })[0];
}

}  // namespace

Tensor batch_norm(const Tensor& x, const NormTensors& norm, double momentum, const Tensor& residual,
                  Activation activation, const Tensor& valid) {
  TORCH_CHECK(x.dim() == 4 && x.size(1) == norm.mean.numel() && x.device() == norm.mean.device() &&
                  (!residual.defined() || residual.sizes() == x.sizes()),
              "batch_norm: got ", x.sizes(), " on ", x.device(), ", want [N, ", norm.mean.numel(),
              ", H, W] on ", norm.mean.device(), " and a residual of the same shape");
  const AllReduce all_reduce = execution().sync_bn ? execution().all_reduce : AllReduce();
  if (can_fuse(x)) {
    const bool rectify = activation == Activation::kRelu;
    const Tensor y = fused_norm(packed(x), norm, momentum,
                                residual.defined() ? packed(residual, x.scalar_type()) : Tensor(),
                                rectify, packed(valid), all_reduce);
    return rectify ? y : activate(y, activation);
  }
  Tensor y = plain_norm(x, norm, momentum, valid, all_reduce);
  if (residual.defined()) y = y + residual;
  if (valid.defined()) y = at::where(valid.view({-1, 1, 1, 1}), y, 0);
  return activate(y, activation);
}

}  // namespace maskwright::ops
