#include <torch/utils.h>

#include <maskwright/core/ops/graph/step_runner.h>
#include <maskwright/losses/detection.h>
#include <maskwright/models/rcnn/filled_slots.h>
#include <maskwright/models/rcnn/heads.h>
#include <maskwright/models/rcnn/pool_boxes.h>
#include <maskwright/tasks/mask_rcnn/packing.h>
#include <maskwright/tests/support/tensors.h>
#include <maskwright/train/optimizer.h>

using namespace maskwright;
using namespace maskwright::testing;

// On a GPU the first call is plain, and one graph serves all the others.
TEST_CASE("the packed mask loss is the dense one, however many slots are in use") {
  constexpr int64_t kImages = 3;
  constexpr double kWeight = 0.5;
  constexpr double kGradient = 64;
  const int64_t slots = GENERATE(1, 7, 16);
  const int64_t all = kImages * slots;
  ModelSpec spec;
  spec.fpn.channels = spec.mask_head.channels = 16;
  spec.mask_head.convs = 2;

  for (const Placement& place : placements()) {
    at::manual_seed(0);
    spec.mask_head.loss_weight = kWeight;
    const auto made = make_mask_head(spec, 2);
    RoiHead& head = *made;
    head.named_parameters()["logits.weight"].detach().normal_();
    head.to(place.device);
    const Optimizer optimizer(head, {}, false);
    const Tensor features = place.put(coarse_noise({all, 16, 4, 4}));
    const Tensor labels = at::randint(1, 3, {kImages, slots}).to(place.device);
    const Tensor masks = at::rand({kImages, slots, 8, 8}).round().to(place.device);
    const ExecutionScope scope({.dtype = place.dtype, .accumulate_in_place = true});

    const auto derivatives = [&](const Tensor& valid, bool packed) {
      optimizer.gradients().zero_();
      const Tensor x = features.detach().requires_grad_();
      const Tensor gradient = at::full({}, kGradient, masks.options());
      const ops::Packing packing = ops::pack(valid);
      const HeadStep step{.targets = {{"masks", masks}},
                          .rois = {.labels = labels, .valid = valid}};
      const Tensor loss =
          packed ? packed_losses(
                       {{{"mask", &head, 0, step}}, {x.index_select(0, packing.slots)}, packing},
                       gradient)
                       .at("mask")
                 : binary_loss(head.forward(x, step.rois).at("logits"), masks, valid) * kWeight;
      loss.backward(gradient);
      return Tensors{{"loss", loss.detach().view({1})},
                     {"features", at::where(valid.view({-1, 1, 1, 1}), x.grad(), 0).flatten()},
                     {"parameters", optimizer.gradients().clone()}};
    };
    StepRunner runner(place.device, place.device.is_cuda(), [&](const Tensors& inputs) {
      return derivatives(inputs.at("valid") != 0, true);
    });

    for (const int64_t used : {all / 2, all, int64_t{1}, int64_t{0}, all / 8 + 1, all - 1}) {
      const Tensor valid = (at::randperm(all) < used).view({kImages, slots});
      const Tensors got = to_tensors(runner.run({{"valid", to_array(valid.to(at::kInt))}}).get());
      for (const auto& [name, wanted] : derivatives(valid.to(place.device), false)) {
        CAPTURE(place.device.str(), place.dtype, slots, used, name);
        if (used == 0) {
          CHECK(same(got.at(name), at::zeros_like(wanted)));
        } else {
          CHECK(distance(got.at(name), wanted) < 2 * place.tolerance);
        }
      }
    }
  }
}

TEST_CASE("at inference, packed slots give each detection the mask that it has among all") {
  ModelSpec spec;
  spec.fpn.channels = spec.mask_head.channels = 16;
  const torch::NoGradGuard no_gradient;
  for (const Placement& place : placements()) {
    at::manual_seed(0);
    const auto head = make_mask_head(spec, 2);
    head->named_parameters()["logits.weight"].normal_();
    head->to(place.device);
    const ExecutionScope scope({.dtype = place.dtype});
    const Tensor boxes = random_boxes(3, 12, 96).to(place.device);
    const Tensor scores = at::rand({3, 12}, place.device);
    const std::vector levels{place.put(coarse_noise({3, 16, 24, 24}))};
    const auto work = [&](const Rois& rois, Tensors given, const Pooler& pool) {
      given["masks"] = head->forward(pool(levels, rois.boxes, {4}), rois).at("logits");
      return given;
    };
    StepRunner runner(place.device, true, [&](const Tensors& inputs) {
      return on_filled_slots({boxes, inputs.at("labels"), scores}, {{"scores", scores}}, work);
    });
    for (const int64_t used : {18, 1, 36, 5, 6, 31}) {
      CAPTURE(place.device.str(), place.dtype, used);
      const Tensor filled = (at::randperm(36) < used).view({3, 12});
      const Tensor labels = (at::randint(1, 3, {3, 12}) * filled).to(at::kInt);
      const Tensors got = to_tensors(runner.run({{"labels", to_array(labels)}}).get());
      const Tensor wanted =
          work({boxes, labels.to(place.device)}, {}, blocks::roi_align).at("masks");
      CHECK(distance(got.at("masks").index({filled}), wanted.cpu().index({filled})) <
            2 * place.tolerance);
      CHECK(same(got.at("scores"), scores));
    }
  }
}
