#include <torch/utils.h>

#include <maskwright/core/ops/maps/rounding.h>
#include <maskwright/models/layers/product.h>
#include <maskwright/models/onnx_shared.h>

namespace maskwright {

using namespace exporting;

namespace {

constexpr double kRangeMomentum = 0.01;

thread_local bool blank = false;

Value zero_points(Builder& b, const Ints& shape) {
  return b.constant(Type::kInt8, shape, std::string(shape.empty() ? 1 : shape[0], 0));
}

/// Rounds to symmetric INT8 steps.
Value quantize(Builder& b, const Value& x, float step) {
  const Value scale = b.scalar(step);
  const Value zero = zero_points(b, {});
  return b.op("DequantizeLinear", {b.op("QuantizeLinear", {x, scale, zero}), scale, zero});
}

/// Stores a weight as INT8 steps, with one scale for each place along `axis`.
Value quantized_weight(Builder& b, const Tensor& weight, const std::vector<float>& scales,
                       int64_t axis) {
  const Tensor steps = (weight.movedim(axis, -1) / at::tensor(scales))
                           .round_()
                           .clamp_(-kInt8Steps, kInt8Steps)
                           .movedim(-1, axis)
                           .to(at::kChar)
                           .contiguous();
  const Value stored =
      b.constant(Type::kInt8, steps.sizes().vec(),
                 {static_cast<const char*>(steps.const_data_ptr()), steps.nbytes()});
  return b.op("DequantizeLinear", {stored, b.floats(scales), zero_points(b, {std::ssize(scales)})},
              {{"axis", axis}});
}

}  // namespace

// LibTorch draws many times faster into a row.
Tensor fresh_weight(at::IntArrayRef sizes, const std::function<void(Tensor&)>& draw) {
  Tensor weight =
      at::empty(sizes, at::kFloat,
                sizes.size() == 4 ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous);
  Tensor values = weight.as_strided({weight.numel()}, {1});
  if (!blank) draw(values);
  return weight;
}

BlankWeights::BlankWeights() : outer_(std::exchange(blank, true)) {}
BlankWeights::~BlankWeights() { blank = outer_; }

FoldedWeights Layer::folded() const { return {weight.detach(), bias.detach()}; }

void Layer::enable_qat() {
  if (!input_range.defined())
    input_range = register_buffer("input_range", at::zeros({}, weight.options()));
}

Tensor Layer::rounded_input(const Tensor& x) {
  if (!input_range.defined()) return x;
  if (is_training()) {
    const torch::NoGradGuard no_gradient;
    const Tensor largest = at::linalg_vector_norm(x, INFINITY).to(at::kFloat);
    // The range jumps up and sinks slowly, so that a layer that sees several maps fits them all.
    input_range.copy_(at::maximum(largest, at::lerp(input_range, largest, kRangeMomentum)));
  }
  return ops::round_to_int8(x, input_range, /*covers=*/is_training());
}

// Each output has its own range, so BatchNorm's factor can be folded in before or after rounding.
Tensor Layer::rounded_weight(int64_t output_dim) const {
  if (!input_range.defined()) return weight;
  std::vector<int64_t> others;
  for (int64_t dim = 0; dim < weight.dim(); ++dim) {
    if (dim != output_dim) others.push_back(dim);
  }
  return ops::round_to_int8(
      weight, at::linalg_vector_norm(weight.detach(), INFINITY, others, /*keepdim=*/true),
      /*covers=*/true);
}

Values Product::operands(const OnnxStep& step, const Value& x, const FoldedWeights& weights) const {
  if (step.shared.quantization == nullptr)
    return {x, step.constant(weights.weight), step.constant(weights.bias)};
  const Quantization& q = *step.shared.quantization;
  return {quantize(step.graph, x, q.input_scale),
          quantized_weight(step.graph, weights.weight, q.weight_scales, output_dim()),
          step.constant(to_tensor(q.bias))};
}

Value Product::residual(const OnnxStep& step) {
  const Quantization* q = step.shared.quantization;
  return q != nullptr && q->residual_scale > 0
             ? quantize(step.graph, step.input(1), q->residual_scale)
             : step.input(1);
}

}  // namespace maskwright
