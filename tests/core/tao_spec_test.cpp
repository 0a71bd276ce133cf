#include <maskwright/core/error.h>
#include <maskwright/core/log.h>
#include <maskwright/core/random.h>
#include <maskwright/core/spec/differences.h>
#include <maskwright/core/spec/tao.h>
#include <maskwright/tests/support/files.h>

namespace maskwright {
namespace {

namespace fs = std::filesystem;

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  REQUIRE(text.find(from) != std::string::npos);
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

struct TaoFiles {
  TaoFiles() { set_log_level(LogLevel::kError); }
  ~TaoFiles() { set_log_level(LogLevel::kInfo); }

  [[nodiscard]] Spec load(const std::string& text,
                          const std::vector<std::string>& overrides = {}) const {
    return load_spec(folder.write("a.txt", text), overrides);
  }

  testing::TemporaryFolder folder;
  std::string mask_rcnn = read_file("tests/core/specs/mask_rcnn.txt");
  std::string unet = read_file("tests/core/specs/unet.txt");
};

}  // namespace

TEST_CASE_METHOD(TaoFiles, "TAO spec: Mask R-CNN's fields keep TAO's meanings") {
  const Spec spec = load(mask_rcnn);
  CHECK(spec.model.backbone == "resnet10");
  CHECK(spec.model.pretrained == "none");
  CHECK(spec.precision == Precision::kFp32);
  CHECK(spec.data.image_size == std::array{64, 128});
  CHECK(spec.data.train.shards == fs::canonical(folder.path()) / "shards/train*.tfrecord");
  CHECK(spec.train.steps == 5);
  CHECK(spec.train.l1 == 0.00001);
  CHECK(spec.train.decay_levels == std::vector{0.1, 0.02});
  CHECK(spec.train.schedule == ScheduleKind::kStep);
  CHECK(spec.train.checkpoint_every == 3);
  CHECK(spec.model.box_head.pool_size == 2);
  CHECK(spec.model.box_head.delta_weights == std::array<double, 4>{8, 8, 4, 4});
  CHECK(spec.model.rpn.train_nms_iou == 0.75);
  CHECK(spec.model.rpn.test_nms_iou == 0.65);
  CHECK(spec.model.anchors.aspect_ratios->at(1) == std::array{1.4, 0.7});
  CHECK(spec.model.train_bn_affine);
  CHECK_FALSE(spec.model.freeze_block_bn);

  const Spec bare = load("total_steps: 9 data_config {}");
  CHECK(bare.train.momentum == 0);
  CHECK(bare.train.log_every == 10);
  CHECK(bare.train.schedule == ScheduleKind::kConstant);
  CHECK_FALSE(bare.model.include_mask);
}

TEST_CASE_METHOD(TaoFiles, "TAO spec: UNet's fields keep TAO's meanings") {
  const Spec spec = load(unet);
  CHECK(spec.task == TaskKind::kUnet);
  CHECK(spec.data.image_size == std::array{32, 64});
  CHECK(spec.model.pixel_std[0] == 127.5);
  CHECK(spec.model.export_bgr);
  CHECK(spec.data.augment.horizontal_flip == 0.5);
  CHECK(spec.data.augment.vertical_flip == 0.25);
  CHECK(spec.data.augment.crop == 0.5);
  CHECK(spec.data.augment.brightness == 0.1);
  CHECK(spec.train.l1 == 1e-6);
  CHECK(spec.train.weight_decay == 0);
  CHECK(spec.train.final_level == 0.1);
  CHECK(spec.train.decay_period == 50);
  REQUIRE(spec.data.classes.size() == 4);
  CHECK(spec.data.classes[1].maps_to.empty());
  CHECK(spec.data.classes[2].maps_to == "kite");

  const Spec plain = load(unet + "model_config { freeze_blocks: 0 freeze_blocks: [1.0, 2] }",
                          {"augment=false", "preprocess=div_by_255"});
  CHECK(plain.model.freeze_blocks == std::vector{0, 1, 2});
  CHECK(plain.data.augment.horizontal_flip == 0);
  CHECK(plain.model.pixel_mean[0] == 0);
  CHECK(plain.model.pixel_std[0] == 255);
}

TEST_CASE_METHOD(TaoFiles, "TAO spec: list files come before folders, and overrides before both") {
  const std::string text = unet + R"(dataset_config { train_data_sources: {
      data_source: { image_path: "/a.txt" masks_path: "/b.txt" }
      data_source: { image_path: "/c.txt" masks_path: "/d.txt" } } })";
  CHECK(load(text).data.train.mask_lists == std::vector<fs::path>{"/b.txt", "/d.txt"});
  CHECK(load(text).data.train.images.empty());
  for (const Spec& spec : {load(text, {"train_images_path=/i", "train_masks_path=/m"}),
                           load(text, {"data.train.images=/i", "data.train.masks=/m"})}) {
    CHECK(spec.data.train.image_lists.empty());
    CHECK(spec.data.train.mask_lists.empty());
    CHECK(spec.data.train.masks == "/m");
  }
}

TEST_CASE_METHOD(TaoFiles, "TAO spec: pasted and resaved files give the clean file's spec") {
  for (const std::string& clean : {mask_rcnn, unet}) {
    const Spec spec = load(clean);
    for (const std::string& text :
         {"\ufeff" + replaced(clean, "\n", "\r\n"), replaced(clean, "  ", "\t"),
          replaced(clean, "  ", "\u00a0"), replaced(clean, ": ", ":"), replaced(clean, " {", ": {"),
          replaced(clean, "\"", "'"), replaced(clean, " \"", " “"),
          replaced(replaced(clean, " \"", " “"), "\"", "”"), replaced(clean, "\"\n", "”\n"),
          clean + "# it's “done”"}) {
      CAPTURE(text);
      CHECK(differences(spec, load(text)).empty());
    }
  }
  CHECK(load(mask_rcnn + R"(checkpoint: "/Ann’s “b” #1\x2etlt")").model.pretrained ==
        "/Ann’s “b” #1.tlt");
}

TEST_CASE_METHOD(TaoFiles, "TAO spec: overrides take TAO's names and our keys") {
  CHECK(load(mask_rcnn, {"train_batch_size=1"}).train.steps == 10);
  CHECK(load(mask_rcnn, {"train.batch_size=1"}).train.steps == 10);
  CHECK(load(mask_rcnn, {"total_steps=77"}).train.steps == 77);
  CHECK(load(mask_rcnn, {"train.steps=77"}).train.steps == 77);
  CHECK(load(mask_rcnn + "total_steps: 77").train.steps == 5);
  CHECK(load(mask_rcnn, {"maskrcnn_config.mrcnn_resolution=64"}).model.box_head.pool_size == 16);
  CHECK(load(mask_rcnn, {"val_json_file=v"}).data.val.annotations == fs::current_path() / "v");
  const std::string both = mask_rcnn + R"(checkpoint: "/a.hdf5" pruned_model_path: "/b.tlt")";
  CHECK(load(both).model.pretrained == "/b.tlt");
  CHECK(load(both, {"pruned_model_path=", "checkpoint=imagenet"}).model.pretrained == "imagenet");
  CHECK_THROWS_WITH(load(mask_rcnn, {"nlayer=1"}),
                    Mentions("did you mean maskrcnn_config.nlayers"));
}

TEST_CASE_METHOD(TaoFiles, "TAO spec: a fault is refused with its line and TAO's name") {
  const auto with = [&](const char* from, const char* to) {
    return load(replaced(mask_rcnn, from, to));
  };
  CHECK_THROWS_WITH(with("seed", "sead"), Mentions(":2: unknown field sead; did you mean seed?"));
  CHECK_THROWS_WITH(with("train_batch_size: 2", "train_batch_size: 0"),
                    Mentions(":6: train_batch_size"));
  CHECK_THROWS_WITH(with("nlayers: 10", "nlayers: 20"), Mentions("one of 10, 18, 34, 50, 101"));
  CHECK_THROWS_WITH(with("[3, 4]", "[3]"), Mentions("has 2 levels, but learning_rate_steps has 1"));
  CHECK_THROWS_WITH(with("val.json\"", "val.json"), Mentions(":25: expected a closing quote"));
  CHECK_THROWS_WITH(with("2.0\n}", "2.0"), Mentions("`}` to close the block of line 31"));
  CHECK_THROWS_WITH(with("num_epochs: 2", ""), Mentions("set total_steps or num_epochs"));
  CHECK_THROWS_WITH(load(mask_rcnn + "wandb_config: " + std::string(99, '[')),
                    Mentions("nests deeper"));
  CHECK_THROWS_WITH(load(replaced(unet, "mapping_class: \"bird\"", "mapping_class: \"owl\"")),
                    Mentions("bird maps to owl, which is not among them"));
}

TEST_CASE_METHOD(TaoFiles, "TAO spec: damaged text is refused, or gives a valid spec") {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    Random random{seed};
    std::string text = seed % 2 == 0 ? mask_rcnn : unet;
    text.replace(random.below(text.size()), random.below(4), 1,
                 "{}[]\"\\:#-9e\n"[random.below(12)]);
    Spec spec;
    try {
      spec = load(text);
    } catch (const InputError& error) {
      CHECK_THAT(error.what(), Mentions("a.txt"));
      continue;
    }
    CHECK(differences(spec, parse_yaml_spec(to_yaml(spec), "text")).empty());
  }
}

TEST_CASE_METHOD(TaoFiles, "TAO spec: real specs load and leave nothing to auto", "[shared]") {
  const auto specs = testing::shared("tao/specs");
  if (!specs) return;
  int count = 0;
  for (const auto& entry : fs::directory_iterator(*specs)) {
    if (entry.path().extension() != ".txt") continue;
    CAPTURE(entry.path());
    CHECK_THAT(replaced(to_yaml(load_spec(entry.path())), "device: auto", ""), !Mentions(": auto"));
    ++count;
  }
  CHECK(count >= 10);
}

TEST_CASE("TAO spec: docs/from-tao.md names every field") {
  const std::string page = read_file("docs/from-tao.md");
  for (const auto& table : {spec_detail::tao_mask_rcnn_fields(), spec_detail::tao_unet_fields()}) {
    for (const spec_detail::TaoField& field : table) {
      CAPTURE(field.name);
      CHECK(page.find(std::string(field.name.substr(field.name.rfind('.') + 1)) + '`') !=
            std::string::npos);
    }
  }
}

}  // namespace maskwright
