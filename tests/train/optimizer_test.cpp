#include <torch/optim/adam.h>
#include <torch/optim/adamw.h>
#include <torch/optim/sgd.h>

#include <maskwright/tests/support/tensors.h>
#include <maskwright/train/optimizer.h>

using namespace maskwright;
using namespace maskwright::testing;

namespace {

struct Toy : torch::nn::Module {
  explicit Toy(at::Device device) {
    at::manual_seed(0);
    weight = register_parameter("weight", at::randn({5, 7, 3, 3}).to(device));
    bias = register_parameter("bias", at::randn({5}).to(device));
    statistic = register_buffer("statistic", at::ones({3}, device));
  }
  Tensor loss() { return weight.sin().sum() + bias.pow(3).sum(); }
  Tensor weight, bias, statistic;
};

}  // namespace

TEST_CASE("the optimizer steps as LibTorch's do") {
  namespace optim = torch::optim;
  TrainSpec spec;
  spec.optimizer = GENERATE(OptimizerKind::kSgd, OptimizerKind::kAdam, OptimizerKind::kAdamW);
  spec.learning_rate = 0.05;
  spec.weight_decay = 0.1;
  spec.clip_norm = 3;
  spec.l1 = 0.02;
  spec.bias_gradient_scale = 2;
  const auto stock = [&](const Tensor& tensor, double decay) -> std::unique_ptr<optim::Optimizer> {
    const std::vector<Tensor> tensors{tensor};
    if (spec.optimizer == OptimizerKind::kSgd)
      return std::make_unique<optim::SGD>(
          tensors, optim::SGDOptions(0.05).momentum(0.9).weight_decay(decay));
    if (spec.optimizer == OptimizerKind::kAdam)
      return std::make_unique<optim::Adam>(tensors, optim::AdamOptions(0.05).weight_decay(decay));
    return std::make_unique<optim::AdamW>(tensors, optim::AdamWOptions(0.05).weight_decay(decay));
  };
  Toy wanted(at::kCPU);
  Toy got(open_device("auto"));
  const auto for_weight = stock(wanted.weight, 0.1);
  const auto for_bias = stock(wanted.bias, 0);
  Optimizer optimizer(got, spec, /*scale_loss=*/true);
  for (int step = 0; step < 6; ++step) {
    wanted.zero_grad();
    wanted.loss().backward();
    const Tensor norm = at::hypot(wanted.weight.grad().norm(), wanted.bias.grad().norm());
    wanted.weight.mutable_grad().mul_(3 / norm).add_(wanted.weight.detach().sign(), 0.02);
    wanted.bias.mutable_grad().mul_(2 * 3 / norm);
    for_weight->step();
    for_bias->step();
    const Tensor loss = got.loss();
    (loss * optimizer.loss_scale()).backward();
    CHECK(distance(optimizer.step(loss)[0], norm) < 1e-4);
  }
  CHECK(distance(got.weight, wanted.weight) < 1e-4);
  CHECK(distance(got.bias, wanted.bias) < 1e-4);
}

TEST_CASE("layer decay lowers each parameter's rate by its depth") {
  for (const Placement& place : placements()) {
    torch::nn::Module module;
    for (const int depth : {2, 0, 1})
      module.register_parameter(std::to_string(depth), at::zeros({300 * depth + 5}));
    module.to(place.device);
    const TrainSpec spec{.learning_rate = 1, .clip_norm = 0, .layer_decay = 0.5};
    Optimizer optimizer(module, spec, false,
                        [](const std::string& name) { return std::stoi(name); });
    optimizer.gradients().fill_(1);
    optimizer.step(at::zeros({}, optimizer.gradients().options()));
    for (const auto& item : module.named_parameters())
      CHECK((item.value() == -std::pow(0.5, std::stoi(item.key()))).all().item<bool>());
  }
}

TEST_CASE("a step that is not finite changes nothing but the loss scale") {
  TrainSpec spec;
  spec.learning_rate = 0.1;
  spec.ema = 0.9;
  Toy toy(open_device("auto"));
  Optimizer optimizer(toy, spec, /*scale_loss=*/true);
  const Tensor before = toy.weight.detach().clone();
  const double scale = optimizer.loss_scale().item<double>();
  toy.loss().backward();
  toy.bias.grad()[2].fill_(GENERATE(NAN, INFINITY));
  toy.statistic.fill_(7);
  CHECK(optimizer.step(toy.loss())[1].item<float>() == 1);
  CHECK(same(toy.weight, before));
  CHECK(same(toy.statistic, at::ones({3})));
  CHECK(optimizer.loss_scale().item<double>() == scale / 2);

  (toy.loss() * optimizer.loss_scale()).backward();
  CHECK(optimizer.step(toy.loss())[1].item<float>() == 0);
  CHECK(distance(optimizer.average().at("weight") - before, (toy.weight - before) * 9 / 11) < 1e-3);
}
