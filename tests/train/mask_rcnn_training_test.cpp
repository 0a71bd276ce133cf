#ifdef MASKWRIGHT_CUDA
#include <c10/cuda/CUDAFunctions.h>
#endif

#include <maskwright/tasks/mask_rcnn/objective.h>
#include <maskwright/tests/support/tiny_model.h>
#include <maskwright/train/stepper.h>

using namespace maskwright;
using namespace maskwright::testing;

namespace {

struct Derivatives {
  Tensors losses;
  Tensor gradient;
};

Derivatives differentiate(const Spec& spec, at::Device device, const Execution& execution) {
  const auto model = tiny_detector(spec);
  model->to(device);
  Optimizer optimizer(*model, spec.train, false);
  const ExecutionScope scope(execution);
  Tensors batch = tiny_batch();
  if (execution.accumulate_in_place) batch[kLossGradient] = at::ones({});  // As the trainer does.
  const Tensors losses = make_objective(*model)(moved(batch, device));
  Tensor total = at::zeros({}, device);
  for (const auto& [name, loss] : losses) total = total + loss;
  total.backward();
  return {losses, optimizer.gradients()};
}

Spec variant(int number) {
  Spec spec = tiny_detector_spec();
  spec.model.freeze_bn = number != 2 && number != 3;
  spec.model.train_bn_affine = number == 1;
  if (number == 4) spec.model.backbone = "resnet50";
  if (number == 3) {
    spec.model.fpn.norm = spec.model.box_head.norm = spec.model.mask_head.norm = Norm::kBatch;
    spec.model.box_head.convs = spec.model.rpn.convs = 2;
    spec.model.box_head.loss = BoxLoss::kGiou;
  }
  return spec;
}

}  // namespace

TEST_CASE("the fast path has the plain path's losses and gradients") {
  const int number = GENERATE(0, 1, 2, 3, 4);
  Spec spec = variant(number);
  // With the objects alone as ROIs, rounding cannot change which boxes are sampled.
  spec.model.rpn.min_size = 1000;
  const Derivatives wanted = differentiate(spec, at::kCPU, {.fused = false});
  for (const Placement& place : placements()) {
    const Derivatives got =
        differentiate(spec, place.device, {.dtype = place.dtype, .accumulate_in_place = true});
    // In low precision the measure is what stock LibTorch loses there. BatchNorm over four ROIs
    // magnifies rounding, so that both errors are large in that variant and scatter widely.
    const double stock =
        place.dtype == at::kFloat
            ? 0
            : distance(differentiate(spec, place.device, {place.dtype, false}).gradient,
                       wanted.gradient);
    const double fast = distance(got.gradient, wanted.gradient);
    if (place.dtype != at::kFloat)
      fmt::print("gradient error in {}: fast {:.4f}, stock {:.4f}\n", c10::toString(place.dtype),
                 fast, stock);
    CAPTURE(number, place.device.str(), place.dtype, stock);
    CHECK(fast < 5e-3 + (number == 3 ? 2 : 1.5) * stock);
    for (const auto& [name, loss] : wanted.losses)
      CHECK(distance(got.losses.at(name), loss) < 5 * place.tolerance);
  }
}

TEST_CASE("freezing decides which tensors move") {
  const bool freeze_bn = GENERATE(false, true);
  const bool affine = GENERATE(false, true);
  const auto [blocks, with_bn] =
      GENERATE(std::pair{std::vector<int>{}, true}, std::pair{std::vector{0, 2}, true},
               std::pair{std::vector{0, 1}, false}, std::pair{std::vector{0, 1, 2, 3, 4}, true});
  Spec spec = tiny_detector_spec();
  spec.model.freeze_bn = freeze_bn;
  spec.model.train_bn_affine = affine;
  spec.model.freeze_blocks = blocks;
  spec.model.freeze_block_bn = with_bn;
  const auto model = tiny_detector(spec);
  const Tensors before = moved(named_tensors(*model), at::kCPU);
  Stepper(*model).step(to_arrays(tiny_batch()), 0.1).get();

  for (const auto& [name, tensor] : named_tensors(*model->backbone)) {
    const bool frozen_block =
        std::ranges::count(blocks, name.starts_with("stem") ? 0 : name[5] - '0') > 0;
    bool moves = !frozen_block;
    if (name.find("norm.") != std::string::npos) {
      const bool statistic = name.find("running_") != std::string::npos;
      moves = !(frozen_block && with_bn) && (!freeze_bn || (affine && !statistic));
    }
    CAPTURE(freeze_bn, affine, blocks, with_bn, name);
    CHECK(same(tensor, before.at("backbone." + name)) == !moves);
  }
  CHECK_FALSE(
      same(named_tensors(*model).at("fpn.lateral2.weight"), before.at("fpn.lateral2.weight")));
}

TEST_CASE("every mask resolution learns") {
  Spec spec = tiny_detector_spec();
  spec.model.mask_resolution = GENERATE(4, 28, 56, 64, 112);
  spec.model.freeze_blocks = {0, 1, 2, 3, 4};
  spec.train.optimizer = OptimizerKind::kAdamW;
  const auto model = tiny_detector(spec);
  Stepper stepper(*model);
  const Arrays batch = to_arrays(tiny_batch());
  const double first = stepper.step(batch, 2e-3).get().losses.at("mask");
  for (int step = 0; step < 4; ++step) stepper.step(batch, 2e-3);
  CHECK(stepper.step(batch, 2e-3).get().losses.at("mask") < first - 0.005);
}

TEST_CASE("a batch without objects has finite losses and no box or mask loss") {
  const auto model = tiny_detector(variant(3));
  Tensors batch = tiny_batch();
  batch["labels"].zero_();
  batch["boxes"].zero_();
  const StepResult result = Stepper(*model).step(to_arrays(batch), 0.01).get();
  CHECK_FALSE(result.skipped);
  CHECK(result.losses.at("class") > 0);
  CHECK(result.losses.at("box") + result.losses.at("mask") + result.losses.at("rpn_box") == 0);
}

#ifdef MASKWRIGHT_CUDA
TEST_CASE("a training step never waits for the GPU", "[gpu][gpu]") {
  const auto gpu = find_gpu();
  if (!gpu) return;
  const Spec spec = variant(GENERATE(0, 3));
  const auto model = tiny_detector(spec);
  model->to(*gpu);
  Optimizer optimizer(*model, spec.train, false);
  Tensors batch = moved(tiny_batch(), *gpu);
  batch[kLossGradient] = optimizer.loss_scale();
  const ExecutionScope scope({.dtype = at::kBFloat16, .accumulate_in_place = true});
  const auto step = [&] {
    Tensor total = at::zeros({}, *gpu);
    for (const auto& [name, loss] : make_objective (*model)(batch)) total = total + loss;
    total.backward();
    optimizer.step(total);
  };
  step();
  c10::cuda::warning_state().set_sync_debug_mode(c10::cuda::SyncDebugMode::L_ERROR);
  CHECK_NOTHROW(step());
  CHECK_THROWS(batch.at("keys").sum().item<int>());
  c10::cuda::warning_state().set_sync_debug_mode(c10::cuda::SyncDebugMode::L_DISABLED);
}

TEST_CASE("captured steps of several shapes train as the CPU does", "[gpu][gpu]") {
  const auto gpu = find_gpu();
  if (!gpu) return;
  Spec spec = variant(GENERATE(0, 2));
  spec.precision = Precision::kFp32;
  spec.model.rpn.min_size = 1000;
  spec.train.ema = 0.9;
  const auto train = [&](at::Device device) {
    const auto model = tiny_detector(spec);
    model->to(device);
    Stepper stepper(*model);
    std::vector<double> losses;
    for (const int64_t width : {128, 128, 128, 96, 128, 96, 96, 128}) {
      if (losses.size() == 6) stepper.drop_graphs();
      losses.push_back(stepper.step(to_arrays(tiny_batch(width)), 1e-3).get().loss);
    }
    return at::tensor(losses);
  };
  const Tensor wanted = train(at::kCPU);
  REQUIRE(wanted[-1].item<double>() < 0.97 * wanted[0].item<double>());
  CHECK(distance(train(*gpu), wanted) < 5e-3);
}
#endif
