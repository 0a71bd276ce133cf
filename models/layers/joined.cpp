#include <maskwright/core/ops/maps/cast_weights.h>
#include <maskwright/core/ops/maps/fused_convolution.h>
#include <maskwright/core/ops/maps/stem.h>
#include <maskwright/models/blocks.h>
#include <maskwright/models/layers/joined.h>
#include <maskwright/models/op.h>

namespace maskwright {

bool can_join(const Layer& layer) {
  return execution().fused && !is_recording() && !layer.input_range.defined();
}

std::optional<ops::ConvLayer> as_op(const Conv& conv) {
  const ConvOptions& o = conv.options();
  const bool rectify = o.activation == Activation::kRelu;
  if (!can_join(conv) || (conv.norm && conv.norm->uses_batch_statistics()) || o.groups != 1 ||
      o.transposed || (!rectify && o.activation != Activation::kNone)) {
    return std::nullopt;
  }
  return ops::ConvLayer{
      {conv.weight, conv.bias, conv.norm ? conv.norm->tensors() : ops::NormTensors{}},
      {o.stride, o.padding, o.dilation},
      rectify};
}

Tensor forward_and_pool(Conv& stem, const Tensor& x) {
  const auto op = as_op(stem);
  const Tensor pooled = op ? ops::pooled_stem(x, *op) : Tensor();
  return pooled.defined() ? pooled : blocks::max_pool(stem.forward(x), 3, 2, 1);
}

Tensor forward_on_coarser(Conv& conv, const Tensor& x, const Tensor& coarser, const Conv* reader,
                          bool sole_reader) {
  const auto op = as_op(conv);
  if (!op) return conv.forward(x, blocks::upsample(coarser, 2));
  const auto next = reader != nullptr ? as_op(*reader) : std::nullopt;
  return ops::convolve_joined(x, *op,
                              {.residual = coarser,
                               .coarse_residual = true,
                               .follower = next ? &*next : nullptr,
                               .keeps_output = !sole_reader})
      .y;
}

BlockOutputs end_block(Conv& last, const Tensor& x, Tensor& input, Conv* shortcut, bool shares,
                       const Conv* next) {
  const auto op = as_op(last);
  const auto projection = shortcut != nullptr ? as_op(*shortcut) : std::nullopt;
  // At a stride of 1 the gradient would be added in place to that of unknown readers.
  shares = shares && shortcut != nullptr && shortcut->options().stride > 1;
  if (!op || (shortcut != nullptr && !projection)) {
    if (shortcut == nullptr) return {last.forward(x, input)};
    return {last.forward(
        x, shares ? shortcut->forward_beside_shortcut(input) : shortcut->forward(input))};
  }
  const auto follower = next != nullptr ? as_op(*next) : std::nullopt;
  const auto [y, followed] = ops::convolve_joined(x, *op,
                                                  {.residual = input,
                                                   .shortcut = projection ? &*projection : nullptr,
                                                   .shared = shares ? &input : nullptr,
                                                   .follower = follower ? &*follower : nullptr});
  return {y, followed};
}

ops::ConvWeights joined_weights(const Layer& first, const Layer& second) {
  return ops::derived_weights(first.weight, [&] {
    std::vector<int64_t> shape = first.weight.sizes().vec();
    shape[0] = -(shape[0] + second.weight.size(0)) & (kernels::kLanes - 1);
    const Tensor zeros = at::zeros({c10::multiply_integers(shape)}, first.weight.options());
    const Tensor weight = at::cat({first.weight, second.weight, zeros.view(shape)});
    return ops::ConvWeights{weight.dim() == 4 ? weight : weight.view({weight.size(0), -1, 1, 1}),
                            at::cat({first.bias, second.bias, zeros.narrow(0, 0, shape[0])})};
  });
}

}  // namespace maskwright
