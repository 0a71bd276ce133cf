#include <maskwright/core/error.h>
#include <maskwright/core/spec/differences.h>
#include <maskwright/tests/support/catch.h>
#include <maskwright/train/run/inherit.h>

namespace maskwright {
namespace {

Spec spec_with(const std::vector<std::string>& overrides) {
  Spec spec;
  apply_overrides(spec, overrides);
  return spec;
}

TEST_CASE("a pretrained checkpoint brings its architecture, but not its recipe") {
  const Checkpoint pretrained{
      .spec = spec_with({"model.backbone=resnet18", "model.fpn.channels=64",
                         "model.pretrained=none", "model.anchors.aspect_ratios=[[1.1, 0.3]]",
                         "model.mask_resolution=56", "train.steps=7", "seed=5"})};
  const Spec spec = inherit_architecture(spec_with({"model.mask_resolution=64"}), pretrained);
  CHECK(differences(spec, spec_with({"model.backbone=resnet18", "model.fpn.channels=64",
                                     "model.anchors.aspect_ratios=[[1.1, 0.3]]",
                                     "model.mask_resolution=64"}))
            .empty());
}

TEST_CASE("a key that is named with its default value is not inherited") {
  const Checkpoint pretrained{.spec =
                                  spec_with({"model.mask_resolution=56", "model.freeze_bn=false",
                                             "model.detection.max_detections=7"})};
  const Spec spec =
      inherit_architecture(spec_with({"model.mask_resolution=28", "model.freeze_bn=auto",
                                      "model.detection.max_detections=100", "model.detection="}),
                           pretrained);
  REQUIRE(Spec{}.model.mask_resolution == 28);
  CHECK(spec.model.mask_resolution == 28);
  CHECK(spec.model.freeze_bn == false);
  CHECK(spec.model.detection.max_detections == 7);
}

TEST_CASE("a resumed run keeps its choices exactly") {
  Spec saved = spec_with({"train.steps=70", "model.backbone=resnet18", "device=cpu"});
  saved.train.learning_rate = 1.0 / 3000;
  const Spec spec = inherit_choices({}, saved, {"model.backbone"});
  CHECK(spec.train.learning_rate == saved.train.learning_rate);
  CHECK(spec.train.steps == 70);
  CHECK(spec.model.backbone == "resnet18");
  CHECK(spec.device == "auto");
  CHECK(inherit_choices({}, saved, {}).model.backbone == Spec{}.model.backbone);
  CHECK_FALSE(inherit_choices(spec_with({"train.epochs=9"}), saved, {}).train.steps);
}

TEST_CASE("only changes that keep it one run may resume") {
  CHECK_NOTHROW(check_same_run({}, spec_with({"train.steps=9", "train.batch_size=1"}), "run"));
  CHECK_THROWS_AS(check_same_run({}, spec_with({"train.optimizer=sgd"}), "run"), InputError);
  CHECK_THROWS_WITH(check_same_run({}, spec_with({"seed=1"}), "run"), Mentions("(seed: 123 -> 1)"));
}

}  // namespace
}  // namespace maskwright
