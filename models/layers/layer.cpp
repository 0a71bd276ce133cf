#include <torch/utils.h>

#include <maskwright/models/layers/product.h>
#include <maskwright/models/onnx_shared.h>

namespace maskwright {

using namespace exporting;

namespace {

constexpr double kRangeMomentum = 0.01;

// Rounds to INT8 steps of `range`; the gradient passes as if it had not.
Tensor round_to_int8(const Tensor& x, const Tensor& range) {
  const Tensor step = range.clamp_min(1e-12) / kInt8Steps;
  const Tensor scaled = (x.to(at::kFloat) / step).clamp(-kInt8Steps - 1, kInt8Steps);
  return ((scaled + (scaled.round() - scaled).detach()) * step).to(x.scalar_type());
}

/// Rounds to symmetric INT8 steps. Weights too pass through both nodes, which is the one form that
/// every TensorRT since 8 takes. `shape` is that of `scale`.
Value quantize(Builder& b, const Value& x, const Value& scale, const Ints& shape,
               const Attributes& axis = {}) {
  const Value zero = b.constant(Type::kInt8, shape, std::string(shape.empty() ? 1 : shape[0], 0));
  return b.op("DequantizeLinear", {b.op("QuantizeLinear", {x, scale, zero}, axis), scale, zero},
              axis);
}

}  // namespace

Tensor fresh_weight(at::IntArrayRef sizes) {
  return at::empty(
      sizes, at::kFloat,
      sizes.size() == 4 ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous);
}

FoldedWeights Layer::folded() const { return {weight.detach(), bias.detach()}; }

void Layer::enable_qat() {
  if (!input_range.defined())
    input_range = register_buffer("input_range", at::zeros({}, weight.options()));
}

Tensor Layer::rounded_input(const Tensor& x) {
  if (!input_range.defined()) return x;
  if (is_training()) {
    const torch::NoGradGuard no_gradient;
    const Tensor largest = x.abs().amax().to(at::kFloat);
    // The range jumps up and sinks slowly, so that a layer that sees several maps fits them all.
    input_range.copy_(at::maximum(largest, at::lerp(input_range, largest, kRangeMomentum)));
  }
  return at::where(input_range > 0, round_to_int8(x, input_range), x);
}

// Each output has its own range, so BatchNorm's factor can be folded in before or after rounding.
Tensor Layer::rounded_weight(int64_t output_dim) const {
  if (!input_range.defined()) return weight;
  std::vector<int64_t> others;
  for (int64_t dim = 0; dim < weight.dim(); ++dim) {
    if (dim != output_dim) others.push_back(dim);
  }
  return round_to_int8(weight, weight.detach().abs().amax(others, /*keepdim=*/true));
}

Values Product::operands(const OnnxStep& step, const Value& x, const FoldedWeights& weights) const {
  const Value stored = step.constant(weights.weight);
  if (step.shared.quantization == nullptr) return {x, stored, step.constant(weights.bias)};
  const Quantization& q = *step.shared.quantization;
  Builder& b = step.graph;
  return {quantize(b, x, b.scalar(q.input_scale), {}),
          quantize(b, stored, b.floats(q.weight_scales), {std::ssize(q.weight_scales)},
                   {{"axis", output_dim()}}),
          step.constant(to_tensor(q.bias))};
}

}  // namespace maskwright
