#include <torch/autograd.h>

#include <maskwright/core/ops/gpu_features.h>
#include <maskwright/core/ops/maps/batch_norm.h>
#include <maskwright/core/ops/maps/cast_weights.h>
#include <maskwright/core/ops/maps/own_logits.h>
#include <maskwright/core/ops/maps/resample.h>
#include <maskwright/core/ops/maps/rounding.h>
#include <maskwright/core/ops/maps/stem.h>
#include <maskwright/tests/support/tensors.h>

using namespace maskwright;
using namespace maskwright::testing;

namespace {

using Inputs = std::vector<Tensor>;

/// Holds a fused op, on each device and type, against stock LibTorch in fp32 on the CPU: the
/// output, every gradient and the statistics. `maps` take the activations' type; the rest stay
/// fp32.
void check_against_plain(const Inputs& maps, const Inputs& parameters, const Inputs& statistics,
                         const std::function<Tensor(const Inputs&)>& op, double slack = 1) {
  const auto run = [&](const Placement& place, bool fused) {
    const ExecutionScope scope({.dtype = place.dtype, .fused = fused});
    Inputs inputs;
    for (const Tensor& map : maps) inputs.push_back(place.put(map).requires_grad_());
    for (const Tensor& parameter : parameters)
      inputs.push_back(parameter.to(place.device).clone().requires_grad_());
    const Inputs differentiable = inputs;
    for (const Tensor& statistic : statistics) inputs.push_back(statistic.to(place.device).clone());
    if (place.device.is_cuda()) {  // What the op leaves unwritten will show.
      for (const int64_t count : {1 << 17, 1 << 22})
        at::full({count}, NAN, at::dtype(at::kFloat).device(place.device));
    }
    const Tensor output = op(inputs);
    at::manual_seed(5);
    Inputs results =
        torch::autograd::grad({output}, differentiable, {place.put(coarse_noise(output.sizes()))});
    results.push_back(output);
    results.insert(results.end(), inputs.end() - std::ssize(statistics), inputs.end());
    return results;
  };
  const Inputs wanted = run(placements()[0], false);
  for (const Placement& place : placements()) {
    const Inputs got = run(place, true);
    for (size_t i = 0; i < got.size(); ++i) {
      CAPTURE(place.device.str(), place.dtype, i);
      CHECK(distance(got[i], wanted[i]) <
            place.tolerance * (place.dtype == at::kFloat ? 1 : slack));
    }
  }
}

// Rounding flips ReLU for a few values near zero, and each flip costs a whole gradient.
constexpr double kReluSlack = 15;

}  // namespace

TEST_CASE("a fused convolution computes what the plain one does") {
  struct Case {
    int kernel;
    ops::ConvGeometry geometry;
  };
  const auto [kernel, geometry] =
      GENERATE(Case{1, {}}, Case{1, {2}}, Case{3, {1, 1}}, Case{3, {2, 1}}, Case{9, {}},
               Case{3, {1, 1, 1, 2}}, Case{4, {2, 1, 1, 1, true}});
  const bool norm = GENERATE(false, true);
  const bool residual = GENERATE(false, true);
  const Activation activation = GENERATE(Activation::kNone, Activation::kRelu);
  CAPTURE(kernel, geometry.stride, geometry.groups, norm, residual, activation);
  at::manual_seed(0);
  const Tensor x = coarse_noise({3, 16, 9, 9});
  const Tensor weight =
      (geometry.transposed ? at::randn({16, 48, kernel, kernel})
                           : at::randn({48, 16 / geometry.groups, kernel, kernel})) /
      (4 * kernel);
  Inputs maps{x};
  if (residual) maps.push_back(coarse_noise(ops::convolve(x, {weight}, geometry).sizes()));
  Inputs parameters{weight, at::randn({48})};
  if (norm) parameters.push_back(at::rand({48}) + 0.5);
  check_against_plain(
      maps, parameters, {at::randn({48}), at::rand({48}) + 0.5},
      [&, geometry = geometry](const Inputs& in) {
        const Tensor* p = &in[maps.size()];
        const ops::ConvWeights weights = norm ? ops::ConvWeights{p[0], {}, {p[2], p[1], p[3], p[4]}}
                                              : ops::ConvWeights{p[0], p[1]};
        return ops::convolve(in[0], weights, geometry, residual ? in[1] : Tensor(), activation);
      },
      activation == Activation::kRelu ? kReluSlack : 1);
}

TEST_CASE("a trainer's 3 x 3 layers on the CPU compute what the plain ones do") {
  struct Case {
    int64_t images, inputs, height, width, outputs;
  };
  const Case c = GENERATE(Case{2, 64, 8, 8, 128}, Case{23, 64, 14, 14, 64}, Case{1, 192, 1, 37, 64},
                          Case{3, 128, 19, 10, 128});
  const bool bare = GENERATE(false, true);
  CAPTURE(c.images, c.inputs, c.height, c.width, c.outputs, bare);
  const auto run = [&](bool fused) {
    const ExecutionScope scope({.fused = fused, .accumulate_in_place = true});
    at::manual_seed(0);
    Inputs in{at::randn({c.images, c.inputs, c.height, c.width}),
              at::randn({c.outputs, c.inputs, 3, 3}) / 20, at::randn({c.outputs}),
              at::randn({c.images, c.outputs, c.height, c.width})};
    if (bare) in.resize(2);
    for (Tensor& tensor : in) tensor.requires_grad_();
    const auto layer = [&](Activation activation) {
      return ops::convolve(in[0], {in[1], bare ? Tensor() : in[2]}, {1, 1}, bare ? Tensor() : in[3],
                           activation);
    };
    const Tensor y = layer(Activation::kNone);
    Inputs results = torch::autograd::grad({y}, in, {at::randn(y.sizes())});
    results.insert(results.end(), {y, layer(Activation::kRelu)});
    return results;
  };
  const Inputs wanted = run(false);
  const Inputs got = run(true);
  for (size_t i = 0; i < got.size(); ++i) {
    CAPTURE(i);
    CHECK(distance(got[i], wanted[i]) < 1e-5);
  }
}

TEST_CASE("the stem's rearranged convolution computes what the plain one does") {
  const int64_t channels = GENERATE(1, 2, 3, 4, 5, 16);
  at::manual_seed(0);
  const Tensor images = at::randint(256, {2, 20, 26, channels}, at::kByte);
  const std::vector<float> mean(channels, 128);
  const std::vector<float> deviation(channels, 64);
  check_against_plain(
      {}, {at::randn({16, channels, 7, 7}) / 10, at::randn({16})}, {}, [&](const Inputs& in) {
        return ops::convolve(ops::normalize(images.to(in[0].device()), mean, deviation),
                             {in[0], in[1]}, {2, 3});
      });
}

TEST_CASE("the stem's own kernel computes what the plain layers do") {
  const auto [height, width] = GENERATE(std::pair{4, 4}, std::pair{100, 132}, std::pair{64, 56});
  const bool rectify = GENERATE(false, true);
  CAPTURE(height, width, rectify);
  at::manual_seed(0);
  const Tensor x = coarse_noise({3, 3, height, width});
  const Inputs parameters{at::randn({64, 3, 7, 7}) / 10, at::rand({64}) + 0.5, at::randn({64})};
  const Inputs statistics{at::randn({64}), at::rand({64}) + 0.5};
  const auto layer = [&](const Inputs& in) {
    return ops::ConvLayer{{in[0], {}, {in[1], in[2], in[3], in[4]}}, {2, 3}, rectify};
  };
  const auto stem = [&](const Inputs& in) {
    return ops::convolve(x.to(in[0].device(), execution().dtype), layer(in).weights, {2, 3}, {},
                         rectify ? Activation::kRelu : Activation::kNone);
  };
  check_against_plain({}, parameters, statistics, stem, rectify ? kReluSlack : 1);

  for (const Placement& place : placements()) {
    Inputs in = parameters;
    in.insert(in.end(), statistics.begin(), statistics.end());
    const Tensor wanted = stem(in);
    for (Tensor& tensor : in) tensor = tensor.to(place.device);
    const ExecutionScope scope({.dtype = place.dtype});
    CHECK(distance(stem(in), wanted) < place.tolerance);
    const Tensor pooled = ops::pooled_stem(place.put(x), layer(in));
    REQUIRE(pooled.defined() ==
            (rectify && place.dtype != at::kFloat && gpu_has(place.device, GpuFeature::kAmpere)));
    if (pooled.defined())
      CHECK(distance(pooled, at::max_pool2d(wanted, 3, 2, 1)) < place.tolerance);
  }
}

TEST_CASE("cached weights follow their parameters from one refresh to the next") {
  for (const Placement& place : placements()) {
    at::manual_seed(0);
    std::vector<Tensor> weights;
    for (int i = 0; i < 70; ++i)  // More than one launch takes.
      weights.push_back(at::randn({32, 8 * (1 + i % 5), 1 + i % 3, 1 + i % 3}, place.device)
                            .contiguous(at::MemoryFormat::ChannelsLast));
    const Tensor bias = at::randn({32}, place.device);
    const Tensor like = place.put(bias);
    ops::WeightCache cache(weights);
    const ops::WeightCache::Scope scope(cache);
    for (int pass = 0; pass < 2; ++pass) {
      cache.refresh();
      for (const Tensor& weight : weights) {
        const ops::CastWeights cast = ops::cast_weights({{weight, bias}}, like, true);
        CHECK(same(cast.weight, place.put(weight)));
        CHECK(same(cast.bias, place.put(bias)));
        CHECK(same(cast.mirrored, cast.weight.transpose(0, 1).flip({2, 3})));
        CHECK(ops::cast_weights({{weight, bias}}, like, true).weight.is_same(cast.weight));
        CHECK_FALSE(ops::cast_weights({{weight}}, like, false).bias.defined());
      }
      // As the optimizer's kernel does, which autograd's version counters do not see.
      for (const Tensor& weight : weights) weight.variable_data().normal_();
      bias.variable_data().normal_();
    }
    weights[0].fill_(2);  // As a program's forward pass might.
    const ops::CastWeights cast = ops::cast_weights({{weights[0], bias}}, like, true);
    CHECK((cast.weight == 2).logical_and(cast.mirrored.transpose(0, 1) == 2).all().item<bool>());
  }
}

TEST_CASE("fused BatchNorm computes what the plain one does") {
  const int64_t channels = GENERATE(24, 264);
  const bool residual = GENERATE(false, true);
  const bool masked = GENERATE(false, true);
  const Activation activation = GENERATE(Activation::kNone, Activation::kRelu);
  CAPTURE(channels, residual, masked, activation);
  at::manual_seed(0);
  Inputs maps{coarse_noise({4, channels, 11, 13}) + 1};
  if (residual) maps.push_back(coarse_noise(maps[0].sizes()));
  check_against_plain(maps, {at::rand({channels}) + 0.5, at::randn({channels})},
                      {at::randn({channels}), at::ones({channels})}, [&](const Inputs& in) {
                        const Tensor* p = &in[maps.size()];
                        const Tensor valid = masked ? at::arange(4, in[0].device()) != 1 : Tensor();
                        return ops::batch_norm(in[0], {p[0], p[1], p[2], p[3]}, 0.1,
                                               residual ? in[1] : Tensor(), activation, valid);
                      });
}

TEST_CASE("padded slots stay out of BatchNorm's statistics") {
  at::manual_seed(0);
  const Tensor x = at::randn({3, 8, 4, 4});
  const ops::NormTensors alone{at::ones({8}), at::zeros({8}), at::zeros({8}), at::ones({8})};
  const ops::NormTensors padded{alone.weight, alone.bias, at::zeros({8}), at::ones({8})};
  const Tensor y =
      ops::batch_norm(at::cat({x, x * 100}), padded, 0.1, {}, Activation::kNone, at::arange(6) < 3);
  CHECK(distance(y.slice(0, 0, 3), ops::batch_norm(x, alone, 0.1)) < 1e-6);
  CHECK(distance(padded.variance, alone.variance) < 1e-6);
}

TEST_CASE("fused pooling and upsampling compute what the plain ones do") {
  at::manual_seed(0);
  const Tensor x = coarse_noise({2, 16, 11, 14});
  for (const std::array<int, 3>& pool : {std::array{3, 2, 1}, {2, 2, 0}, {1, 2, 0}}) {
    check_against_plain({x}, {}, {}, [&](const Inputs& in) {
      return ops::max_pool(in[0], pool[0], pool[1], pool[2]);
    });
  }
  check_against_plain({x}, {}, {},
                      [](const Inputs& in) { return ops::upsample_nearest(in[0], 2); });
}

TEST_CASE("each ROI's own logits are those that the plain layers give its class") {
  const int64_t channels = GENERATE(24, 256);
  at::manual_seed(0);
  const Tensor labels = at::randint(3, {29});
  check_against_plain(
      {coarse_noise({29, 64, 7, 7})},
      {at::randn({64, channels, 2, 2}) / 8, at::randn({channels}), at::randn({3, channels, 1, 1}),
       at::randn({3})},
      {},
      [&](const Inputs& in) {
        if (execution().fused)
          return ops::own_logits(in[0], {in[1], in[2]}, {in[3], in[4]}, labels.to(in[0].device()));
        const Tensor all =
            at::conv2d(at::relu(at::conv_transpose2d(in[0], in[1], in[2], 2)), in[3], in[4]);
        return all.index({at::arange(29), labels});
      },
      kReluSlack);
}

TEST_CASE("rounding passes the gradient of the value that sets a range") {
  const ExecutionScope scope({.fused = GENERATE(false, true)});
  at::manual_seed(0);
  const Tensor weight = at::randn({500, 8}).requires_grad_();
  ops::round_to_int8(weight, weight.detach().abs().amax(1, true), true).sum().backward();
  CHECK(distance(weight.grad(), at::ones_like(weight)) < 1e-6);
}
