#include <torch/autograd.h>

#include <maskwright/losses/detection.h>
#include <maskwright/tests/support/tensors.h>

using namespace maskwright;
using namespace maskwright::testing;

TEST_CASE("the fused detection losses have the plain ones' values and gradients") {
  const double beta = GENERATE(0.0, 0.7);
  at::manual_seed(0);
  const Tensor labels = at::randint(-1, 5, {3, 40});
  const Tensor targets = coarse_noise({3, 40, 4});
  const Tensor masks = at::rand({3, 40, 6, 6});
  const std::vector<Tensor> outputs{coarse_noise({3, 40}) * 32, coarse_noise({3, 40, 4}),
                                    coarse_noise({120, 5}) * 8, coarse_noise({120, 20}),
                                    coarse_noise({3, 40, 6, 6}) * 4};
  RpnSpec rpn;
  BoxHeadSpec box;
  rpn.smooth_l1_beta = box.smooth_l1_beta = beta;
  rpn.box_loss_weight = 2;
  box.box_loss_weight = 3;

  const auto run = [&](const Placement& place, bool fused) {
    const ExecutionScope scope({.dtype = place.dtype, .fused = fused});
    std::vector<Tensor> in;
    for (const Tensor& output : outputs) in.push_back(place.put(output).requires_grad_());
    const ops::Samples samples{.labels = labels.to(place.device),
                               .target_deltas = targets.to(place.device)};
    Tensors losses = rpn_losses(in[0].to(at::kFloat), in[1].to(at::kFloat), samples, rpn);
    losses.merge(box_losses(in[2], in[3], samples, box));
    losses["mask"] = binary_loss(in[4].to(at::kFloat), masks.to(place.device), samples.labels > 0);
    std::vector<Tensor> results;
    for (const auto& [name, loss] : losses) results.push_back(loss);
    const Tensor total = (at::stack(results) * at::arange(100, 600, 100, place.device)).sum();
    for (const Tensor& gradient : torch::autograd::grad({total}, in)) results.push_back(gradient);
    return results;
  };
  const std::vector<Tensor> wanted = run(placements()[0], false);
  for (const Placement& place : placements()) {
    const std::vector<Tensor> got = run(place, true);
    for (size_t i = 0; i < got.size(); ++i) {
      CAPTURE(beta, place.device.str(), place.dtype, i);
      CHECK(distance(got[i], wanted[i]) < place.tolerance);
    }
  }
}
