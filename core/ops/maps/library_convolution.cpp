#include <maskwright/core/ops/maps/cudnn_fusion.h>
#include <maskwright/core/ops/maps/library_convolution.h>

namespace maskwright::ops {
namespace {

Tensor as_matrix(const Tensor& map, int64_t columns) {
  return map.permute({0, 2, 3, 1}).view({-1, columns});
}

Tensor multiply(const Tensor& x, const CastWeights& cast, bool rectify) {
  const Tensor& weight = cast.weight;
  Tensor y = empty_map(
      {x.size(0), weight.size(0), x.size(2) - weight.size(2) + 1, x.size(3) - weight.size(3) + 1},
      x);
  const int64_t depth = weight.numel() / weight.size(0);
  const Tensor left = as_matrix(x, depth);
  const Tensor right = as_matrix(weight, depth).t();
  Tensor product = as_matrix(y, y.size(1));
  if (rectify) {
    at::_addmm_activation_out(product, cast.bias, left, right);
  } else if (cast.bias.defined()) {
    at::addmm_out(product, cast.bias, left, right);
  } else {
    at::mm_out(product, left, right);
  }
  return y;
}

}  // namespace

bool is_matrix_product(const Tensor& x, const Tensor& weight, const ConvGeometry& g) {
  if (g.transposed || g.groups != 1 || g.padding != 0 || g.dilation != 1) return false;
  return x.sizes().slice(2) == weight.sizes().slice(2) || (weight.size(2) == 1 && g.stride == 1);
}

Tensor library_forward(const Tensor& x, const CastWeights& cast, const ConvGeometry& g,
                       const Tensor& residual, bool rectify) {
  const bool matrix = is_matrix_product(x, cast.weight, g);
  if (matrix && !residual.defined()) return multiply(x, cast, rectify);
  if (Tensor y = rectify ? cudnn_rectified(x, {cast.weight, cast.bias}, g, residual) : Tensor();
      y.defined())
    return y;

  Tensor y =
      matrix
          ? multiply(x, {cast.weight}, false)
          : packed(at::convolution(x, cast.weight, {}, {g.stride, g.stride}, {g.padding, g.padding},
                                   {g.dilation, g.dilation}, g.transposed, {0, 0}, g.groups));
  if (residual.defined()) check_residual(residual.sizes(), y.sizes());
  if (cast.bias.defined() || residual.defined() || rectify) {
    launch(x.device(),
           kernels::FinishConvolution{y.numel() / kernels::kLanes, element_of(y), extent(y, 1),
                                      pointer(cast.bias), pointer(residual), rectify, pointer(y)});
  }
  return y;
}

Tensor library_gradient(const Tensor& gradient, const Tensor& x, const Tensor& weight,
                        const ConvGeometry& g, bool of_weight) {
  if (is_matrix_product(x, weight, g)) {
    const int64_t depth = weight.numel() / weight.size(0);
    const Tensor rows = as_matrix(gradient, weight.size(0));
    Tensor result = empty_map(of_weight ? weight.sizes() : x.sizes(), x);
    Tensor product = as_matrix(result, depth);
    at::mm_out(product, of_weight ? rows.t() : rows, as_matrix(of_weight ? x : weight, depth));
    return result;
  }
  const auto [to_x, to_weight, unused] = at::convolution_backward(
      gradient, x, weight, std::nullopt, {g.stride, g.stride}, {g.padding, g.padding},
      {g.dilation, g.dilation}, g.transposed, {0, 0}, g.groups, {!of_weight, of_weight, false});
  return packed(of_weight ? to_weight : to_x);
}

void add_input_gradient(const Tensor& gradient, const Tensor& weight, const Tensor& sum) {
  as_matrix(sum, sum.size(1))
      .addmm_(as_matrix(gradient, gradient.size(1)), as_matrix(weight, sum.size(1)));
}

}  // namespace maskwright::ops
