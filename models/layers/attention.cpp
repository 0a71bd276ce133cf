#include <torch/utils.h>

#include <cmath>

#include <maskwright/core/log.h>
#include <maskwright/models/layers/attention.h>
#include <maskwright/models/op.h>

namespace maskwright {

using namespace exporting;

namespace {

/// [N, 3 C, H, W] to [N, C, H, W].
struct Attend : Op {
  Attend(const Attention& owner, int64_t head_width) : Op(owner), head_width(head_width) {}

  void prune(Channels& channels) const override {
    const Ties& in = channels.input();
    const int64_t width = std::ssize(in) / 3;
    Ties leaders;
    for (int64_t i = 0; i < 3 * width; ++i)
      leaders.push_back(in[i % width / head_width * head_width]);
    channels.tie(in, leaders);
    channels.output() = {in.end() - width, in.end()};
  }

  /// A mean of values that are all the same.
  Tensor constants(const Constants& in) const override { return in.inputs[0].chunk(3)[2]; }

  int64_t cost(const Shapes& /*inputs*/, const Shapes& outputs) const override {
    const auto& shape = outputs[0];
    const int64_t pixels = shape[2] * shape[3];
    return 2 * shape[0] * shape[1] * pixels * pixels;
  }

  Values to_onnx(const OnnxStep& step) const override {
    Builder& b = step.graph;
    const Ints& shape = step.output_shapes[0];
    const auto part = [&](int64_t i, bool by_pixel) {
      const Value heads = b.reshape(b.slice(step.input(), 1, i * shape[1], (i + 1) * shape[1]),
                                    {shape[0], -1, head_width, shape[2] * shape[3]});
      return by_pixel ? b.op("Transpose", {heads}, {{"perm", Ints{0, 1, 3, 2}}}) : heads;
    };
    // Scaled first, so that the products stay within FP16.
    const Value queries = b.op("Mul", {part(0, true), step.number(1 / std::sqrt(head_width))});
    const Value shares =
        b.op("Softmax", {b.op("MatMul", {queries, part(1, false)})}, {{"axis", int64_t{3}}});
    const Value mixed = b.op("MatMul", {shares, part(2, true)});
    return {b.reshape(b.op("Transpose", {mixed}, {{"perm", Ints{0, 1, 3, 2}}}), shape)};
  }

  int64_t head_width;
};

}  // namespace

Attention::Attention(int64_t channels, int64_t heads)
    : qkv(register_module(
          "qkv", std::make_shared<Conv>(ConvOptions{.in = channels, .out = 3 * channels}))),
      proj(register_module("proj",
                           std::make_shared<Conv>(ConvOptions{.in = channels, .out = channels}))),
      head_width_(channels / std::max<int64_t>(heads, 1)) {
  if (heads < 1 || channels % heads != 0)
    refuse("Attention: {} channels do not make {} equal heads", channels, heads);
  const torch::NoGradGuard no_gradient;
  qkv->weight.normal_(0, 0.02);
  proj->weight.normal_(0, 0.02);
}

Tensor Attention::forward(const Tensor& x, const Tensor& residual) {
  return proj->forward(attend(x), residual);
}

Tensor Attention::attend(const Tensor& x) {
  const Tensor all = qkv->forward(x);
  const int64_t images = x.size(0);
  // [3, N, heads, pixels, head width]
  const auto parts = all.permute({0, 2, 3, 1})
                         .contiguous()
                         .view({images, x.size(2) * x.size(3), 3, -1, head_width_})
                         .permute({2, 0, 3, 1, 4})
                         .unbind();
  const Tensor mixed = at::scaled_dot_product_attention(parts[0], parts[1], parts[2])
                           .transpose(1, 2)
                           .reshape({images, x.size(2), x.size(3), -1})
                           .permute({0, 3, 1, 2});
  return recorded(Attend(*this, head_width_), {all}, mixed);
}

}  // namespace maskwright
