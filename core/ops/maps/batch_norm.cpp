#include <torch/utils.h>

#include <maskwright/core/ops/differentiable.h>
#include <maskwright/core/ops/gpu_features.h>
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

/// counted: undefined if all of x's rows count, and no others.
kernels::RowCount count_of(const Tensor& x, const Tensor& counted) {
  const int64_t rows = x.numel() / x.size(1);
  return {pointer<float>(counted), static_cast<float>(rows)};
}

enum Saved { kX, kValid, kTable, kOutput, kCounted };

struct BackwardPass {
  bool rectify = false;
  bool has_residual = false;
  AllReduce all_reduce;
  std::shared_ptr<Gate> gate;
  Tensor shift_gradient, scale_gradient;  // Both defined if they are added to in place.

  TensorVector operator()(const TensorVector& saved, const TensorVector& gradients) const {
    const Tensor& x = saved[kX];
    const bool gated = gate && gate->has_passed(gradients[0]);
    const Tensor gradient = packed(gradients[0]);
    const int channels = extent(x, 1);
    const int64_t rows = x.numel() / channels;
    kernels::NormGradient from{input_of(x, saved[kValid]), pointer<float>(saved[kTable]),
                               pointer(gradient), rectify && !gated, pointer(saved[kOutput])};
    const Tensor passed = has_residual && !gated ? empty_map(x.sizes(), x) : Tensor();
    Tensor own = gated ? gate->moments : Tensor();
    if (gate) gate->weigher = gate->moments = Tensor();
    const bool summed = own.defined();
    if (!summed) {
      own = at::zeros({2, channels}, saved[kTable].options());
      launch(x.device(), kernels::SumNormGradient{rows, channels, element_of(x), from,
                                                  pointer(passed), pointer<float>(own)});
    }
    if (passed.defined()) {  // Which saves reading the output again.
      from.gradient = pointer(passed);
      from.rectify = false;
    }
    const Tensor totals = sum_over_ranks(own, all_reduce);
    TensorVector results{empty_map(x.sizes(), x), gated ? gradient : passed, {}, {}};
    launch(x.device(), kernels::ApplyNormGradient{
                           rows, channels, element_of(x), from, pointer<float>(totals), summed,
                           count_of(x, saved[kCounted]), pointer(results[0]),
                           pointer<float>(shift_gradient), pointer<float>(scale_gradient)});
    if (!shift_gradient.defined()) {
      results[2] = own[1];
      results[3] = own[0];
    }
    return results;
  }
};

/// The two sums around the stored mean and then the count, so that one message takes all three to
/// the other ranks.
Tensor sum_moments(const Tensor& x, const Tensor& mean, const Tensor& valid,
                   const AllReduce& all_reduce) {
  const int channels = extent(x, 1);
  const kernels::NormInput input = input_of(x, valid);
  Tensor totals = at::zeros({2 * channels + 1}, mean.options());
  if (valid.defined()) {
    totals[-1].add_(valid.sum(), input.rows_per_image);
  } else if (all_reduce) {
    totals[-1].fill_(x.numel() / channels);
  }
  launch(x.device(), kernels::SumMoments{x.numel() / channels, channels, element_of(x), input,
                                         pointer<float>(mean), pointer<float>(totals)});
  if (all_reduce) all_reduce(totals);
  return totals;
}

Tensor fused_norm(const Tensor& x, const NormTensors& norm, double momentum, const Tensor& residual,
                  bool rectify, const Tensor& valid, const Tensor& moments,
                  const AllReduce& all_reduce) {
  const int channels = extent(x, 1);
  BackwardPass backward{rectify, residual.defined(), all_reduce};
  Tensor bits;
  if (rectify && !valid.defined() && execution().accumulate_in_place) {
    if (x.scalar_type() == at::kBFloat16 && gpu_has(x.device(), GpuFeature::kHopper) &&
        channels % kernels::SignBits::kChannels == 0)
      bits = at::empty({kernels::SignBits::bytes(x.numel())}, x.options().dtype(at::kByte));
    if (bits.defined() || residual.defined()) backward.gate = make_gate(true, bits);
  }
  const Tensor shift_gradient = in_place_gradient(norm.bias);
  const Tensor scale_gradient = in_place_gradient(norm.weight);
  if (shift_gradient.defined() && scale_gradient.defined() && !all_reduce) {
    backward.shift_gradient = shift_gradient;
    backward.scale_gradient = scale_gradient;
    if (backward.gate) backward.gate->weigher = x.detach();
  }

  const auto forward = [&](TensorVector& saved) {
    const Tensor totals =
        moments.defined() ? moments : sum_moments(x, norm.mean, valid, all_reduce);
    const Tensor counted = valid.defined() || all_reduce ? totals[-1] : Tensor();
    const Tensor table = at::empty({kernels::kNormRows, channels}, totals.options());
    launch(x.device(),
           kernels::FinishMoments{channels, pointer<float>(totals), !moments.defined(),
                                  count_of(x, counted), pointer<float>(norm.weight),
                                  pointer<float>(norm.bias), static_cast<float>(norm.epsilon),
                                  static_cast<float>(momentum), pointer<float>(norm.mean),
                                  pointer<float>(norm.variance), pointer<float>(table)});
    const Tensor y = empty_map(x.sizes(), x);
    launch(x.device(),
           kernels::ApplyNorm{x.numel() / kLanes, element_of(x), channels, input_of(x, valid),
                              pointer<float>(table), pointer(residual), rectify, pointer(y),
                              pointer<uint8_t>(bits)});
    saved = {x, valid, table, rectify && residual.defined() ? y : Tensor(), counted};
    return TensorVector{y};
  };
  return differentiable({x, residual, norm.weight, norm.bias}, forward, backward,
                        {backward.gate})[0];
}

AllReduce reduce_for_norm() { return execution().sync_bn ? execution().all_reduce : AllReduce(); }

}  // namespace

bool wants_moments(const Tensor& valid) { return !valid.defined() && !reduce_for_norm(); }

Tensor batch_norm(const Tensor& x, const NormTensors& norm, double momentum, const Tensor& residual,
                  Activation activation, const Tensor& valid, const Tensor& moments) {
  TORCH_CHECK(x.dim() == 4 && x.size(1) == norm.mean.numel() && x.device() == norm.mean.device() &&
                  (!residual.defined() || residual.sizes() == x.sizes()),
              "batch_norm: got ", x.sizes(), " on ", x.device(), ", want [N, ", norm.mean.numel(),
              ", H, W] on ", norm.mean.device(), " and a residual of the same shape");
  const AllReduce all_reduce = reduce_for_norm();
  if (can_fuse(x)) {
    const bool rectify = activation == Activation::kRelu;
    const Tensor y = fused_norm(packed(x), norm, momentum,
                                residual.defined() ? packed(residual, x.scalar_type()) : Tensor(),
                                rectify, packed(valid), moments, all_reduce);
    return rectify ? y : activate(y, activation);
  }
  Tensor y = plain_norm(x, norm, momentum, valid, all_reduce);
  if (residual.defined()) y = y + residual;
  if (valid.defined()) y = at::where(valid.view({-1, 1, 1, 1}), y, 0);
  return activate(y, activation);
}

}  // namespace maskwright::ops
