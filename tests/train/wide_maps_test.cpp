#include <maskwright/core/ops/gpu_features.h>
#include <maskwright/core/ops/graph/step_runner.h>
#include <maskwright/core/ops/maps/cast_weights.h>
#include <maskwright/models/mask_rcnn.h>
#include <maskwright/models/rcnn/rpn.h>
#include <maskwright/tests/support/tiny_model.h>
#include <maskwright/train/optimizer.h>

using namespace maskwright;
using namespace maskwright::testing;

// The tiny detector's maps are too small for the kernels that join layers.
TEST_CASE("at full width each tensor has the plain path's gradient", "[gpu]") {
  const auto gpu = find_gpu();
  if (!gpu) return;
  const int number = GENERATE(0, 1, 2, 3, 4, 5, 6);
  const bool fp8 = number == 6 && gpu_has(*gpu, GpuFeature::kHopper);
  Spec spec = tiny_detector_spec();
  spec.model.fpn.channels = 256;
  spec.model.backbone = number == 2 || number == 3 ? "resnet18" : "resnet50";
  spec.model.freeze_blocks = number == 0 || number == 5 ? std::vector{0, 1} : std::vector<int>{};
  spec.model.freeze_bn = number != 1 && number != 3;
  spec.model.stride_in_1x1 = spec.model.train_bn_affine = number == 4;
  spec.model.enable_qat = number == 5;
  const auto model = std::dynamic_pointer_cast<MaskRcnn>(tiny_detector(spec));
  for (const auto& [name, tensor] : named_tensors(*model)) {
    if (name.ends_with("conv3.norm.weight")) tensor.detach().mul_(0.2);  // Or rounding piles up.
  }
  model->to(*gpu);
  model->train();
  const Optimizer optimizer(*model, spec.train, false);
  const Tensor images =
      at::randint(256, {fp8 ? 10 : 4, 512, 640, 3}, at::dtype(at::kByte).device(*gpu));

  const auto pass = [&](const Execution& execution) {
    const ExecutionScope scope(execution);
    optimizer.gradients().zero_();
    const std::vector<Tensor> levels = model->features(images);
    Tensor loss = at::zeros({}, *gpu);
    for (const Tensor& level : levels) loss = loss + level.to(at::kFloat).square().mean();
    (loss * 1024).backward();
    const torch::NoGradGuard no_gradient;
    Tensors results{{"logits", model->rpn->forward(model->features(images)).logits}};
    for (const auto& item : model->named_parameters()) {
      if (item.value().requires_grad() &&
          (item.key().starts_with("backbone") || item.key().starts_with("fpn")))
        results[item.key()] = item.value().grad().flatten().clone();
    }
    return results;
  };
  const at::ScalarType type = gpu_has(*gpu, GpuFeature::kBf16) ? at::kBFloat16 : at::kHalf;
  const Tensors wanted = pass({.fused = false});
  const Tensors stock = pass({.dtype = type, .fused = false});
  ops::WeightCache cache(model->parameters());
  StepRunner runner(*gpu, true, [&](const Tensors& /*inputs*/) {
    cache.refresh();
    const ops::WeightCache::Scope scope(cache);
    return pass({.dtype = type, .accumulate_in_place = true, .fp8 = fp8});
  });
  for (const char* run : {"plain", "captured"}) {
    const Tensors got = to_tensors(runner.run({}).get());
    double mean = 0;
    for (const auto& [name, gradient] : wanted) {
      const auto error = [&, &gradient = gradient](const Tensor& other) {
        return ((other.to(*gpu) - gradient).norm() / gradient.norm()).item<double>();
      };
      const double allowed = (fp8 ? 0.1 : 0.01) + 2 * error(stock.at(name));
      CAPTURE(number, run, name);
      CHECK(error(got.at(name)) < allowed);
      mean += allowed / static_cast<double>(wanted.size());
    }
    CHECK(mean < 0.8);  // No gradient at all would not pass.
  }
}
