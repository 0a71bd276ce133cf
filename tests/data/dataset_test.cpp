#include <nlohmann/json.hpp>

#include <maskwright/data/formats/coco.h>
#include <maskwright/data/image/image.h>
#include <maskwright/data/reading.h>
#include <maskwright/data/shapes.h>
#include <maskwright/tests/support/files.h>

namespace maskwright {
namespace {

struct SmallSet {
  testing::TemporaryFolder folder;
  DataSource source{.annotations = folder / "train.json", .images = folder / "images"};
  nlohmann::json coco;

  SmallSet() {
    write_shapes(folder.path(), {.train_images = 6, .val_images = 1, .height = 32, .width = 48});
    coco = nlohmann::json::parse(read_file(source.annotations));
  }

  Dataset train(Faults& faults, const Spec& spec = {}) const {
    folder.write("train.json", coco.dump());
    return load_dataset(spec, source, {.training = true}, faults);
  }
};

/// One object for each of `used`.
Dataset with_classes(const Classes& classes, const std::vector<int>& used) {
  Dataset dataset{.name = "val.json", .classes = classes, .images = {{}}};
  for (const int category : used)
    dataset.objects.push_back({.box = {0, 0, 1, 1}, .category = category});
  return dataset;
}

TEST_CASE_METHOD(SmallSet, "a written set reads back the same") {
  Faults faults;
  const Dataset first = train(faults);
  write_coco(folder / "again.json", first);
  const Dataset second = read_coco(folder / "again.json", {}, faults);
  CHECK(second.outlines == first.outlines);
  CHECK(second.classes == first.classes);
  CHECK(second.objects.back().box == first.objects.back().box);
  CHECK(faults.groups().empty());
}

TEST_CASE_METHOD(SmallSet, "training on only crowds is refused") {
  for (auto& annotation : coco["annotations"]) annotation["iscrowd"] = 1;
  Faults faults;
  CHECK_THROWS_WITH(train(faults), Mentions("every object has iscrowd: 1"));
}

TEST_CASE_METHOD(SmallSet, "boxes without masks train boxes only") {
  Faults faults;
  coco["annotations"][0]["segmentation"] = nlohmann::json::array();
  CHECK(train(faults).objects.size() == coco["annotations"].size());
  CHECK(faults.groups().at(0).cause == "objects without a mask");

  for (auto& annotation : coco["annotations"]) annotation["segmentation"] = nlohmann::json::array();
  CHECK_THROWS_WITH(train(faults), Mentions("model.include_mask=false"));
  CHECK_NOTHROW(train(faults, {.model = {.include_mask = false}}));
}

TEST_CASE_METHOD(SmallSet, "gathering counts every fault and keeps the rest") {
  std::filesystem::remove(folder / "images/train/0001.png");
  std::filesystem::remove(folder / "images/train/0002.png");
  folder.write("images/train/0003.png", "");
  coco["images"][3]["width"] = 50;
  coco["annotations"][0]["category_id"] = 9;
  Faults faults(Faults::Mode::kGather);
  const Dataset dataset = train(faults);
  std::map<std::string, int64_t> counts;
  for (const FaultGroup& group : faults.groups()) counts[group.cause] = group.count;
  CHECK(counts == std::map<std::string, int64_t>{{"annotations of unknown categories", 1},
                                                 {"images of another size than stated", 1},
                                                 {"missing images", 2},
                                                 {"unreadable images", 1}});
  REQUIRE(dataset.images.size() == 2);
  CHECK(dataset.objects.back().image == 1);
}

TEST_CASE("a truncated image is found without decoding, wherever it is cut") {
  const testing::TemporaryFolder folder;
  cv::Mat noise(120, 150, CV_8UC3);
  cv::RNG(1).fill(noise, cv::RNG::UNIFORM, 0, 256);
  std::string with_thumbnail = encode_image(noise, ".jpg");
  with_thumbnail.insert(2, "\xff\xe2\x27\x12" + std::string(9998, 'x') + "\xff\xd9");
  for (const std::string& whole :
       {encode_image(noise, ".jpg"), encode_image(noise, ".png"), with_thumbnail}) {
    for (const size_t kept : {size_t{300}, size_t{10010}, whole.size() - 1, whole.size()}) {
      Dataset dataset{.images = {{.bytes = {folder.write("image", whole.substr(0, kept))}}}};
      Faults faults;
      if (kept < whole.size()) {
        CHECK_THROWS_WITH(check_images(dataset, faults), Mentions("truncated"));
      } else {
        check_images(dataset, faults);
        CHECK(dataset.images[0].size() == noise.size());
      }
    }
  }
}

TEST_CASE("a validation set's classes are matched by name and keep their ids") {
  const Classes model{{{"1"}, "cat"}, {{"2"}, "dog"}, {{"3"}, "fox"}};
  Faults faults;
  Dataset val = with_classes({{{"0"}, "animals"}, {{"1"}, "dog"}, {{"3"}, "cat"}}, {1, 2});
  match_classes(val, model, faults);
  CHECK(val.classes == Classes{{{"3"}, "cat"}, {{"1"}, "dog"}, {{"2"}, "fox"}});
  CHECK(val.objects[0].category == 1);
  CHECK(val.objects[1].category == 0);

  Dataset stranger = with_classes({{{"1"}, "owl"}}, {0});
  CHECK_THROWS_WITH(match_classes(stranger, model, faults), Mentions("\"owl\""));

  Dataset nameless = with_classes({{{"2"}, "2"}}, {0});
  match_classes(nameless, model, faults);
  CHECK(nameless.classes == model);
  CHECK(nameless.objects[0].category == 1);
}

TEST_CASE("a class named like its unused parent matches the child") {
  const Classes model{{{"0"}, "cell"}, {{"1"}, "cell"}};
  Faults faults;
  for (Dataset val : {with_classes({{{"5"}, "cell"}}, {0}),
                      with_classes({{{"1"}, "cell"}, {{"2"}, "cell"}}, {1})}) {
    match_classes(val, model, faults);
    CHECK(val.objects[0].category == 1);
  }
}

TEST_CASE("every way of placing an image puts a pixel where the placement says") {
  cv::Mat ramp(60, 80, CV_8UC3);
  ramp.forEach<cv::Vec3b>(
      [](cv::Vec3b& pixel, const int* at) { pixel = cv::Vec3i(3 * at[1], 4 * at[0], 255); });
  for (const cv::Rect area : {cv::Rect(0, 0, 40, 30), cv::Rect(-9, 5, 80, 60),
                              cv::Rect(-20, -10, 100, 75), cv::Rect(-200, -90, 410, 300)}) {
    for (const Interpolation method : {Interpolation::kBilinear, Interpolation::kNearest}) {
      const Placement placement{ramp.size(), area};
      const cv::Mat input(48, 48, CV_8UC3, cv::Scalar::all(7));
      place_image(ramp, placement, method, input);
      double worst = 0;
      for (int i = 0; i < 48 * 48; ++i) {
        const cv::Point at(i % 48, i / 48);
        const cv::Point2d from = placement.to_image({at.x + 0.5, at.y + 0.5});
        const cv::Vec3d wanted =
            area.contains(at) ? cv::Vec3d(3 * from.x - 1.5, 4 * from.y - 2, 255) : cv::Vec3d();
        worst =
            std::max(worst, cv::norm(cv::Vec3d(input.at<cv::Vec3b>(at)) - wanted, cv::NORM_INF));
      }
      CHECK(worst <= (method == Interpolation::kNearest ? 2.01 : 1));
    }
  }
  CHECK(fit_image({640, 480}, {1344, 832}, Fit::kPadCorner).area == cv::Rect(0, 0, 1109, 832));
  CHECK(fit_image({100, 50}, {64, 64}, Fit::kPadCenter).area == cv::Rect(0, 16, 64, 32));
}

}  // namespace
}  // namespace maskwright
