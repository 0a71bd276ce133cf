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

Tensor exact(const Tensor& tensor) { return tensor.to(at::kFloat); }

/// Of a 3 x 3 layer.
Tensor weight_gradient(const Tensor& x, const Tensor& gradient) {
  const Tensor weight = at::empty({gradient.size(1), x.size(1), 3, 3}, exact(x).options());
  return std::get<1>(at::convolution_backward(exact(gradient), exact(x), weight, {}, {1, 1}, {1, 1},
                                              {1, 1}, false, {0, 0}, 1, {false, true, false}));
}

}  // namespace

TEST_CASE("the tiled convolution computes what stock LibTorch does", "[gpu]") {
  const auto gpu = find_hopper();
  if (!gpu) return;
  struct Case {
    int64_t images, height, width, inputs, outputs, side;
    int stride = 1;
    bool fp8 = false;
    double size = 1;  // Of the map's values.
  };
  for (const Case& c : std::vector<Case>{{3, 27, 31, 128, 128, 1},
                                         {3, 26, 30, 64, 192, 1},
                                         {3, 27, 31, 64, 64, 3},
                                         {345, 14, 14, 64, 64, 3},
                                         {2, 104, 336, 64, 64, 3},
                                         {5, 62, 84, 1024, 256, 1},
                                         {2, 97, 65, 128, 640, 1},
                                         {3, 27, 31, 128, 128, 3},
                                         {345, 14, 14, 256, 256, 3},
                                         {1, 1, 2311, 256, 512, 3},
                                         {8, 52, 84, 256, 256, 3},

                                         {3, 52, 84, 256, 512, 1, 2},
                                         {5, 104, 84, 128, 128, 3, 2},
                                         {8, 104, 168, 256, 256, 3, 2},
                                         {345, 14, 14, 256, 256, 3, 1, true},
                                         {3, 101, 77, 256, 512, 3, 1, true, 1e-9},
                                         {3, 101, 77, 256, 256, 3, 1, true, 1e5}}) {
    CAPTURE(c.images, c.height, c.width, c.inputs, c.outputs, c.side, c.stride, c.fp8, c.size);
    at::manual_seed(0);
    const Tensor x = noise({c.images, c.inputs, c.height, c.width}, *gpu, c.size);
    const Tensor weight = noise({c.outputs, c.inputs, c.side, c.side}, *gpu, 0.03);
    const Tensor bias = noise({c.outputs}, *gpu, c.size);
    const Tensor product = at::conv2d(exact(x), exact(weight), {}, c.stride, c.side / 2);
    const Tensor y = noise(product.sizes(), *gpu, c.size);
    const double tolerance = c.fp8 ? 0.07 : 0.003;  // Of rounding the inputs, or the output.

    const ops::TiledOutputs bare =
        ops::tiled_forward({.first = {x, {weight}, c.stride}, .fp8 = c.fp8, .moments = true});
    CHECK(distance(bare.y, product) < tolerance);
    CHECK(distance(bare.moments[0], product.sum({0, 2, 3})) < 2 * tolerance);
    CHECK(distance(bare.moments[1], product.square().sum({0, 2, 3})) < tolerance);
    ops::TiledForward job{
        .first = {x, {weight, bias}, c.stride}, .residual = y, .rectify = true, .fp8 = c.fp8};
    const Tensor biased = product + bias.view({-1, 1, 1});
    CHECK(distance(ops::tiled_forward(job).y, at::relu(biased + y)) < tolerance);
    if (y.size(2) % 2 == 0 && y.size(3) % 2 == 0) {
      job.residual = noise({c.images, c.outputs, y.size(2) / 2, y.size(3) / 2}, *gpu, c.size);
      job.coarse_residual = true;
      CHECK(distance(ops::tiled_forward(job).y,
                     at::relu(biased + at::upsample_nearest2d(job.residual, y.sizes().slice(2)))) <
            tolerance);
    }

    if (c.outputs % 256 == 0) {
      const ops::Float8 small =
          ops::tiled_forward(
              {.first = job.first, .fp8 = c.fp8, .keeps_output = false, .rounds = true})
              .output;
      CHECK(distance(exact(small.map.view(at::kFloat8_e4m3fn)) * small.factors[0], biased) <
            0.04 + tolerance);
    }

    const Tensor back =
        at::conv_transpose2d(exact(y), exact(weight), {}, c.stride, c.side / 2, c.stride - 1);
    ops::TiledBackward backward{
        .gradient = y,
        .mirrored = weight.transpose(0, 1).flip({2, 3}).contiguous(at::MemoryFormat::ChannelsLast),
        .stride = c.stride};
    if (c.fp8) {
      const Tensor sums = at::ones({c.outputs}, *gpu) * c.size;
      backward.rounded = ops::round_gradient(y, backward.mirrored, sums);
      CHECK(distance(sums, exact(y).sum({0, 2, 3}) + c.size) < 1e-4);
      const ops::NormTensors norm{at::randn({c.outputs}, *gpu), sums, sums,
                                  at::ones({c.outputs}, *gpu), 0};
      const Tensor got = at::zeros_like(exact(weight));
      ops::add_weight_gradient(bare.rounded, backward.rounded, norm, got);
      CHECK(distance(got, weight_gradient(x, y) * norm.weight.view({-1, 1, 1, 1})) < tolerance);
    }
    CHECK(distance(ops::tiled_input_gradient(backward), back) < tolerance);
    backward.so_far = noise(x.sizes(), *gpu, c.size);
    const Tensor sum = back + backward.so_far;
    CHECK(distance(ops::tiled_input_gradient(backward), sum) < tolerance);
    if (c.stride == 2 && c.side == 1) continue;
    backward.gate = x;
    CHECK(distance(ops::tiled_input_gradient(backward), sum * (x > 0)) < tolerance);
    const ops::TiledOutputs earlier = ops::tiled_forward(
        {.first = {x, {noise({c.inputs, c.inputs, 1, 1}, *gpu)}}, .rectify = true, .bits = true});
    backward.gate_bits = earlier.bits;
    CHECK(distance(ops::tiled_input_gradient(backward), sum * (earlier.y > 0)) < tolerance);
    if (c.stride == 2) continue;
    backward.weigher = x;
    backward.moments = at::zeros({2, c.inputs}, *gpu);
    const Tensor passed = exact(ops::tiled_input_gradient(backward));
    CHECK(distance(passed, sum * (earlier.y > 0)) < tolerance);
    CHECK(distance(backward.moments[0], passed.sum({0, 2, 3})) < 0.005);
    CHECK(distance(backward.moments[1], (passed * x).sum({0, 2, 3})) < 0.005);
  }
}

TEST_CASE("a weight gradient in 8 bits does not lose the small terms of a long sum", "[gpu]") {
  const auto gpu = find_hopper();
  if (!gpu) return;
  at::manual_seed(0);
  const double mean = GENERATE(0.0, 0.1, 1.0);
  const Tensor x = noise({8, 256, 208, 336}, *gpu).relu_();
  const Tensor gradient = noise(x.sizes(), *gpu).add_(mean);
  const Tensor weight = noise({256, 256, 3, 3}, *gpu);
  const Tensor got = at::zeros_like(exact(weight));
  ops::add_weight_gradient(ops::tiled_forward({.first = {x, {weight}}, .fp8 = true}).rounded,
                           ops::round_gradient(gradient, {}, {}), {}, got);
  CAPTURE(mean);
  CHECK(distance(got, weight_gradient(x, gradient)) < 0.07);
}

TEST_CASE("the tiled convolution takes on a shortcut and a follower", "[gpu]") {
  const auto gpu = find_hopper();
  if (!gpu) return;
  const int stride = GENERATE(1, 2);
  const int side = GENERATE(1, 3);
  const int64_t followers = GENERATE(16, 64, 128);
  CAPTURE(stride, side, followers);
  at::manual_seed(0);
  const auto product = [&](int64_t inputs, int kernel, int step) {
    return ops::TiledForward::Product{
        noise({5, inputs, 91 * step, 83 * step}, *gpu),
        {noise({256, inputs, kernel, kernel}, *gpu, 0.05), noise({256}, *gpu)},
        step};
  };
  const auto plainly = [](const ops::TiledForward::Product& p) {
    return at::conv2d(exact(p.x), exact(p.cast.weight), exact(p.cast.bias), p.stride,
                      p.cast.weight.size(2) / 2);
  };
  ops::TiledForward job{
      .first = product(64, side, 1), .second = product(128, 1, stride), .rectify = true};
  const Tensor y = at::relu(plainly(job.first) + plainly(job.second));
  CHECK(distance(ops::tiled_forward(job).y, y) < 0.004);

  job.follower = {noise({followers, 256, 1, 1}, *gpu, 0.05), noise({followers}, *gpu)};
  const Tensor followed = plainly({y, job.follower});
  const ops::TiledOutputs both = ops::tiled_forward(job);
  CHECK(distance(both.y, y) < 0.004);
  CHECK(distance(both.followed, followed) < 0.006);
  job.keeps_output = false;
  job.rectify_follower = true;
  CHECK(distance(ops::tiled_forward(job).followed, at::relu(followed)) < 0.006);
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
                           Activation::kRelu, {shared});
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
