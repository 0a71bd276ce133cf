#include <maskwright/core/spec/differences.h>
#include <maskwright/data/dataset.h>
#include <maskwright/tests/support/catch.h>
#include <maskwright/train/run/defaults.h>
#include <maskwright/train/run/start.h>

namespace maskwright {
namespace {

/// Images of one size, each with one object of class 0.
Dataset uniform_set(int images, cv::Size size, cv::Size2d object = {100, 100}) {
  Dataset set;
  set.classes = {{{"1"}, "common"}, {{"2"}, "other"}, {{"3"}, "rare"}};
  for (int i = 0; i < images; ++i) {
    set.images.push_back({.height = size.height,
                          .width = size.width,
                          .first_object = static_cast<uint32_t>(i),
                          .object_count = 1});
    set.objects.push_back({.box = {0, 0, object.width, object.height}, .image = i});
  }
  return set;
}

std::array<int, 2> chosen_size(const Dataset& set, const Machine& machine = {}) {
  return *with_defaults({}, set, machine).data.image_size;
}

TEST_CASE("only a spec that says nothing of its model gets a preset") {
  const auto started = [](const std::vector<std::string>& overrides, bool gpu) {
    Spec spec;
    apply_overrides(spec, {"data.train.annotations=labels.json"});
    apply_overrides(spec, overrides);
    return start_of(spec, {.gpu = gpu}, /*may_download=*/false).spec.model;
  };
  CHECK(started({}, true).preset == Preset::kBalanced);
  CHECK_FALSE(start_of({.model = {.backbone = "resnet50"}}, {}, false).spec.model.preset);
  CHECK(started({"train.steps=200", "model.detection.max_detections=300"}, false).preset ==
        Preset::kFast);
  for (const char* setting :
       {"model.backbone=resnet50", "model.pretrained=imagenet", "model.mask_resolution=28",
        "train.learning_rate=0.02", "model.preset=none", "task=unet"}) {
    CAPTURE(setting);
    const ModelSpec model = started({setting}, true);
    CHECK((model.backbone == "resnet50" && model.pretrained == "imagenet" && model.heads.empty()));
  }

  const ModelSpec other = started({"model.preset=balanced", "model.backbone=resnet18"}, false);
  CHECK((other.backbone == "resnet18" && other.pretrained == "imagenet" && !other.heads.empty()));
  const Spec bare{.model = started({"model.preset=accurate", "model.heads={}"}, true)};
  CHECK(start_of(parse_yaml_spec(to_yaml(bare), "a.yaml"), {}, false).spec.model.heads.empty());
  CHECK(started({"model.preset=fast", "model.fpn.channels=256"}, true).fpn.channels == 256);
  CHECK_FALSE(started({"model.include_mask=false"}, true).heads.contains("fine_masks"));
}

TEST_CASE("a preset turns the images unless their objects have a direction") {
  const auto turns = [](std::optional<Preset> preset, cv::Size2d object) {
    return with_defaults({.model = {.preset = preset}}, uniform_set(50, {640, 480}, object), {})
               .data.augment.quarter_turn > 0;
  };
  CHECK(turns(Preset::kBalanced, {100, 95}));
  CHECK_FALSE(turns(Preset::kBalanced, {40, 100}));
  CHECK_FALSE(turns({}, {100, 95}));
}

TEST_CASE("defaults leave nothing open, and keep what is given") {
  Spec given;
  given.task = GENERATE(TaskKind::kMaskRcnn, TaskKind::kUnet);
  given.train.batch_size = 3;
  const Dataset set = uniform_set(50, {640, 480});
  const Spec spec = with_defaults(given, set, {.gpu = GENERATE(true, false)});
  validate(spec);
  CHECK(spec.train.batch_size == 3);
  CHECK(differences(spec, with_defaults(spec, uniform_set(900, {99, 99}), {})).empty());

  const std::string yaml = to_yaml(spec);
  std::istringstream lines(yaml);
  for (std::string line; std::getline(lines, line);) {
    const bool stays = line.find("epochs:") != std::string::npos || line.starts_with("device:") ||
                       line.starts_with("precision:");
    INFO(line);
    CHECK((stays || !line.ends_with(": auto")));
  }
}

/// Nine images with `usual` objects in a grid, and one with `most`.
Dataset crowded_set(int usual, int most) {
  Dataset set = uniform_set(10, {1024, 1024});
  set.objects.clear();
  for (int i = 0; i < 10; ++i) {
    set.images[i].first_object = static_cast<uint32_t>(set.objects.size());
    set.images[i].object_count = i == 0 ? most : usual;
    for (uint32_t k = 0; k < set.images[i].object_count; ++k)
      set.objects.push_back({.box = {k % 32 * 32.0, k / 32 % 32 * 32.0, 20, 20}, .image = i});
  }
  return set;
}

TEST_CASE("limits follow dense images, unless the spec sets them") {
  for (const Difference& chosen : differences({}, with_defaults({}, crowded_set(20, 93), {}))) {
    CAPTURE(chosen.key);
    CHECK(chosen.old_value == "auto");
  }

  const Dataset dense = crowded_set(400, 1024);
  const Spec spec = with_defaults({}, dense, {});
  validate(spec);
  CHECK(spec.model.detection.max_detections == 1550);
  CHECK(spec.evaluate.max_detections == 1550);
  CHECK(spec.model.rpn.test_post_nms_top_k == 3840);
  CHECK(spec.model.rois_per_image == 1024);

  Spec given;
  apply_overrides(given, {"model.detection.max_detections=100"});
  given.model.rois_per_image = 64;
  given = with_defaults(given, dense, {});
  CHECK(given.model.detection.max_detections == 100);
  CHECK(given.model.rois_per_image == 64);

  Spec tiled;
  apply_overrides(tiled,
                  {"data.tiles.enabled=true", "data.tiles.scale=1", "data.image_size=512,512"});
  tiled = with_defaults(tiled, dense, {});
  CHECK(tiled.model.detection.max_detections == 400);  // A tile holds 256.
  CHECK(tiled.evaluate.max_detections == 1550);
}

TEST_CASE("the image size follows the images and their objects") {
  CHECK(chosen_size(uniform_set(9, {640, 480})) == std::array{512, 640});
  CHECK(chosen_size(uniform_set(9, {6000, 3000})) == std::array{704, 1344});
  CHECK(chosen_size(uniform_set(9, {4000, 4000})) == std::array{832, 832});
  CHECK(chosen_size(uniform_set(9, {320, 256}, {10, 10})) == std::array{512, 640});
  CHECK(chosen_size(uniform_set(9, {20, 9})) == std::array{64, 64});
  CHECK(chosen_size(uniform_set(9, {640, 480}), {.gpu = false}) == std::array{256, 384});
}

TEST_CASE("the schedule follows the data, and the rate the global batch") {
  const Dataset set = uniform_set(2000, {640, 480});
  const TrainSpec one = with_defaults({}, set, {}).train;
  const TrainSpec four = with_defaults({}, set, {.ranks = 4}).train;
  CHECK(*four.learning_rate == Approx(2 * *one.learning_rate).epsilon(0.01));
  CHECK(*four.steps == Approx(*one.steps / 4.0).margin(100));
  CHECK(*with_defaults({}, uniform_set(200, {640, 480}), {}).train.steps < *one.steps);

  Spec by_epochs;
  by_epochs.train = {.epochs = 3, .batch_size = 5, .accumulate = 2};
  CHECK(with_defaults(by_epochs, set, {.ranks = 2}).train.steps == 3 * 2000 / 20);
}

TEST_CASE("a small GPU gets a smaller batch") {
  const Dataset set = uniform_set(9, {1344, 832});
  CHECK(*with_defaults({}, set, {.gpu_memory = int64_t{6} << 30}).train.batch_size <
        *with_defaults({}, set, {.gpu_memory = int64_t{80} << 30}).train.batch_size);
  CHECK(*with_defaults({}, set, {.gpu_memory = int64_t{12} << 30}).train.batch_size == 8);
}

TEST_CASE("a rate that only SGD can take chooses SGD") {
  const Dataset set = uniform_set(9, {640, 480});
  Spec spec;
  spec.train.learning_rate = 0.01;
  CHECK(with_defaults(spec, set, {}).train.optimizer == OptimizerKind::kSgd);
  spec.train.learning_rate = 1e-4;
  CHECK(with_defaults(spec, set, {}).train.optimizer == OptimizerKind::kAdamW);
}

TEST_CASE("nothing is frozen without pretrained weights") {
  Spec spec;
  spec.model.pretrained = "none";
  const ModelSpec model = with_defaults(spec, uniform_set(9, {640, 480}), {}).model;
  CHECK(model.freeze_bn == false);
  CHECK(model.freeze_blocks->empty());
}

TEST_CASE("anchors change only for objects that the usual ones miss") {
  Spec spec;
  spec.data.image_size = {512, 512};
  const auto anchors = [&](cv::Size2d object) {
    return with_defaults(spec, uniform_set(9, {512, 512}, object), {}).model.anchors;
  };
  CHECK(anchors({70, 120}).scale == 8);
  CHECK(anchors({70, 120}).aspect_ratios->at(1) == std::array{1.0, 1.0});
  CHECK(*anchors({12, 12}).scale <= 4);
  const auto [width, height] = anchors({20, 200}).aspect_ratios->at(1);
  CHECK(height / width == Approx(10).epsilon(0.01));
}

TEST_CASE("only rare classes are repeated") {
  Dataset set = uniform_set(100, {640, 480});
  for (int i = 0; i < 50; ++i) set.objects[i].category = 1;
  CHECK(with_defaults({}, set, {}).data.repeat_threshold == 0);
  set.objects[0].category = 2;
  const double threshold = *with_defaults({}, set, {}).data.repeat_threshold;
  CHECK(threshold > 0.01);
  CHECK(threshold < 0.49);
}

}  // namespace
}  // namespace maskwright
