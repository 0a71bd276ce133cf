#include <torch/autograd.h>

#include <maskwright/core/ops/gpu_features.h>
#include <maskwright/core/ops/maps/convolution.h>
#include <maskwright/core/ops/maps/tiled_convolution.h>
#include <maskwright/tests/support/tensors.h>

using namespace maskwright;
using namespace maskwright::testing;

namespace {

std::optional<at::Device> find_hopper() {
  const std::optional<at::Device> gpu = find_gpu();
  if (!gpu || gpu_has(*gpu, GpuFeature::kHopper)) return gpu;
  skip("a Hopper GPU");
  return std::nullopt;
}

Tensor noise(at::IntArrayRef sizes, at::Device device, double size = 1) {
  return (at::randn(sizes, device) * size)
      .to(at::kBFloat16)
      .contiguous(sizes.size() == 4 ? at::MemoryFormat::ChannelsLast
                                    : at::MemoryFormat::Contiguous);
}

}  // namespace

TEST_CASE("the tiled convolution computes what stock LibTorch does", "[gpu]") {
  const auto gpu = find_hopper();
  if (!gpu) return;
  struct Case {
    int64_t images, height, width, inputs, outputs, side;
    bool fp8 = false;
    double size = 1;  // Of the map's values.
  };
  for (const Case& c : std::vector<Case>{{3, 27, 31, 128, 128, 1},
                                         {5, 61, 83, 1024, 256, 1},
                                         {2, 97, 65, 128, 640, 1},
                                         {3, 27, 31, 128, 128, 3},
                                         {345, 14, 14, 256, 256, 3},
                                         {1, 1, 2311, 256, 512, 3},
                                         {345, 14, 14, 256, 256, 3, true},
                                         {3, 101, 77, 256, 512, 3, true, 1e-9},
                                         {3, 101, 77, 256, 256, 3, true, 1e5}}) {
    CAPTURE(c.images, c.height, c.width, c.inputs, c.outputs, c.side, c.fp8, c.size);
    at::manual_seed(0);
    const Tensor x = noise({c.images, c.inputs, c.height, c.width}, *gpu, c.size);
    const Tensor weight = noise({c.outputs, c.inputs, c.side, c.side}, *gpu, 0.03);
    const Tensor bias = noise({c.outputs}, *gpu, c.size);
    const Tensor y = noise({c.images, c.outputs, c.height, c.width}, *gpu, c.size);
    const auto exact = [](const Tensor& t) { return t.to(at::kFloat); };
    const double tolerance = c.fp8 ? 0.07 : 0.003;  // Of rounding the inputs, or the output.

    const Tensor product = at::conv2d(exact(x), exact(weight), {}, 1, c.side / 2);
    CHECK(distance(ops::tiled_forward(x, {weight}, {}, false, c.fp8), product) < tolerance);
    CHECK(distance(ops::tiled_forward(x, {weight, bias}, y, true, c.fp8),
                   at::relu(product + bias.view({-1, 1, 1}) + y)) < tolerance);

    const Tensor back = at::conv_transpose2d(exact(y), exact(weight), {}, 1, c.side / 2);
    const Tensor so_far = noise(x.sizes(), *gpu, c.size);
    const Tensor gated = (back + so_far) * (x > 0);
    CHECK(distance(ops::tiled_input_gradient(y, weight, {}, {}, c.fp8), back) < tolerance);
    CHECK(distance(ops::tiled_input_gradient(y, weight, so_far, x, c.fp8), gated) < tolerance);
  }
}

TEST_CASE("gradients are the same whichever layer takes them through a ReLU", "[gpu]") {
  const auto gpu = find_hopper();
  if (!gpu) return;
  const bool read_twice = GENERATE(false, true);
  const auto gradients = [&](bool gates) {
    const ExecutionScope scope({.dtype = at::kBFloat16, .accumulate_in_place = gates});
    at::manual_seed(0);
    std::vector<Tensor> leaves{noise({4, 256, 64, 64}, *gpu).requires_grad_()};
    const auto layer = [&](const Tensor& x, int side, const Tensor& residual = {},
                           Tensor* shared = nullptr) {
      leaves.push_back((at::randn({256, 256, side, side}, *gpu) / (12 * side)).requires_grad_());
      leaves.push_back(at::randn({256}, *gpu).requires_grad_());
      return ops::convolve(x, {leaves.end()[-2], leaves.back()}, {1, side / 2}, residual,
                           Activation::kRelu, shared);
    };
    Tensor x = layer(Tensor(leaves[0]), 3);
    const Tensor first = x;
    for (int block = 0; block < 2; ++block) {
      const Tensor narrow = layer(x, 1, {}, &x);
      x = layer(layer(narrow, 3), 1, x);
    }
    (read_twice ? x + first : x).backward(noise(x.sizes(), *gpu));
    for (Tensor& leaf : leaves) leaf = leaf.grad();
    return leaves;
  };
  const std::vector<Tensor> wanted = gradients(false);
  const std::vector<Tensor> got = gradients(true);
  for (size_t i = 0; i < got.size(); ++i) {
    CAPTURE(read_twice, i);
    CHECK(distance(got[i], wanted[i]) < 0.02);
  }
}
