#include <opencv2/imgproc.hpp>

#include <random>

#include <maskwright/data/convert/polygons.h>
#include <maskwright/data/formats/labels.h>
#include <maskwright/data/image/formats.h>
#include <maskwright/data/image/image.h>
#include <maskwright/data/labels/id_image.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/data/outline.h>
#include <maskwright/data/shards/mask_png.h>
#include <maskwright/tests/support/catch.h>
#include <maskwright/tests/support/files.h>

namespace maskwright {
namespace {

namespace fs = std::filesystem;

/// 0 and 1: noise of any density, so with holes, islands and pixels that touch by a corner.
cv::Mat random_bitmap(cv::RNG& random, int longest = 24) {
  cv::Mat noise(random.uniform(1, longest), random.uniform(1, longest), CV_8UC1);
  random.fill(noise, cv::RNG::UNIFORM, 0, 100);
  return (noise < random.uniform(0, 101)) / 255;
}

Rle filled(const std::vector<Points>& parts, cv::Size size) {
  std::vector<std::vector<float>> numbers;
  for (const Points& part : parts) {
    numbers.emplace_back();
    for (const cv::Point2f point : part)
      numbers.back().insert(numbers.back().end(), {point.x, point.y});
  }
  OutlinePool pool;
  const Outline outline = append_outline(numbers, pool);
  return outline_to_rle(outline, pool, size.height, size.width);
}

TEST_CASE("runs along the rows of a window give the mask that a bitmap gives", "[labels]") {
  cv::RNG random(1);
  for (int round = 0; round < 500; ++round) {
    const cv::Mat patch = random_bitmap(random);
    const cv::Size size(random.uniform(1, 30), random.uniform(1, 30));
    const cv::Rect window({random.uniform(-10, 25), random.uniform(-10, 25)}, patch.size());
    cv::Mat whole = cv::Mat::zeros(size, CV_8UC1);
    RowRuns runs(window, size);
    const int total = window.area();
    for (int first = 0, end = 0; first < total; first = end) {
      const int longest = first + random.uniform(1, 60);
      for (; end < std::min(total, longest) && patch.data[end] == patch.data[first]; ++end) {
        const cv::Point pixel = window.tl() + cv::Point(end % patch.cols, end / patch.cols);
        if (cv::Rect({}, size).contains(pixel)) whole.at<uint8_t>(pixel) = patch.data[end];
      }
      if (patch.data[first] != 0) runs.add(first, end);
    }
    REQUIRE(runs.finish() == bitmap_to_rle(whole));
  }
}

TEST_CASE("polygons for YOLO and LabelMe keep every pixel", "[labels]") {
  cv::RNG random(2);
  for (int round = 0; round < 600; ++round) {
    const cv::Mat bitmap = random_bitmap(random);
    Dataset dataset{.images = {{.height = bitmap.rows, .width = bitmap.cols}}};
    std::vector<std::vector<float>> parts(random.uniform(1, 4));
    for (std::vector<float>& part : parts) {
      for (int i = 2 * random.uniform(3, 7); i > 0; --i) part.push_back(random.uniform(-2.f, 26.f));
    }
    const Object object{.outline = round % 2 == 0
                                       ? append_outline(parts, dataset.outlines)
                                       : append_outline(bitmap_to_rle(bitmap), dataset.outlines)};
    const Points one = one_polygon_of(dataset, object);
    REQUIRE(filled({one}, bitmap.size()) == dataset.rle_of(object));
    REQUIRE(filled(parts_of(dataset, object), bitmap.size()) == dataset.rle_of(object));
    const Box box = box_around(one);
    REQUIRE(std::min({box.x, box.y, bitmap.cols - box.x - box.width,
                      bitmap.rows - box.y - box.height}) > -1e-9);
  }
}

TEST_CASE("each id of a label image gets just its pixels", "[labels]") {
  cv::RNG random(3);
  for (int round = 0; round < 100; ++round) {
    cv::Mat ids(random.uniform(1, 20), random.uniform(1, 20), CV_32SC1);
    random.fill(ids, cv::RNG::UNIFORM, -1, 5);
    const std::map<int32_t, Rle> masks = masks_by_id(ids, "ids");
    for (int id = -1; id < 5; ++id) {
      REQUIRE(masks.contains(id) == (id > 0 && cv::countNonZero(ids == id) > 0));
      if (masks.contains(id)) REQUIRE(masks.at(id) == bitmap_to_rle(ids == id));
    }
  }
}

TEST_CASE("a mask's PNG decodes to the mask", "[labels][shards]") {
  cv::RNG random(4);
  for (int round = 0; round < 60; ++round) {
    const cv::Mat patch = random_bitmap(random, round < 3 ? 1500 : 40);
    const int margin = round % 10 == 0 ? 1500 : round % 3 * 20;
    const cv::Point corner(random.uniform(0, margin + 1), random.uniform(0, margin + 1));
    const Rle mask = bitmap_to_rle(patch, corner, patch.size() + cv::Size(margin, margin));
    const cv::Mat decoded = decode_samples(mask_png(mask), "mask", false);
    REQUIRE(decoded.type() == CV_8UC1);
    REQUIRE(cv::norm(decoded, rle_to_bitmap(mask), cv::NORM_INF) == 0);
  }
}

TEST_CASE("damaged labels are refused, or give a sound data set", "[labels]") {
  const std::map<std::string, std::string> names{
      {"labelme", "a.json"},          {"via", "via.json"}, {"cvat", "cvat.xml"},
      {"label_studio", "tasks.json"}, {"voc", "a.xml"},    {"yolo", "a.txt"}};
  const std::vector<std::string> words{"-1", "1e300", "99999999999", "null", "[]", "{}",
                                       "\"", "",      "<",           "0"};
  std::mt19937 random(5);
  for (const auto& [format, name] : names) {
    const testing::TemporaryFolder folder;
    folder.write("a.png", encode_image(cv::Mat::zeros(12, 16, CV_8UC1), ".png"));
    for (const fs::directory_entry& seed : fs::directory_iterator("tests/fuzz/seeds/" + format)) {
      if (seed.path().extension() == ".yaml") continue;
      CAPTURE(seed.path());
      for (int round = 0; round < 150; ++round) {
        std::string text = read_file(seed.path());
        if (round > 0) {
          const size_t at =
              std::min(text.find_first_of("0123456789", random() % text.size()), text.size());
          text.replace(round % 3 == 0 ? random() % text.size() : at, random() % 3,
                       words[random() % words.size()]);
        }
        fs::remove(folder / name);
        std::ofstream(folder / name) << text;
        Faults faults;
        Dataset dataset;
        try {
          dataset = read_label_set(folder.path(), {}, faults);
        } catch (const InputError& error) {
          REQUIRE(round > 0);
          REQUIRE_THAT(error.what(), Mentions(folder.path()));
        }
        REQUIRE((round > 0 || !dataset.objects.empty()));
        for (const Object& object : dataset.objects) {
          const Rle mask = dataset.rle_of(object);
          REQUIRE(runs_fill(mask.counts, mask.height, mask.width));
          REQUIRE(static_cast<size_t>(object.category) < dataset.classes.size());
          REQUIRE(object.box.width * object.box.height > 0);
        }
      }
    }
  }
}

TEST_CASE("each split that is found is read again from its source", "[labels]") {
  const testing::TemporaryFolder folder;
  const std::string png = encode_image(cv::Mat::zeros(12, 16, CV_8UC1), ".png");
  std::string cvat;
  for (const std::string split : {"train", "valid", "test"}) {
    const std::string image = split + "-1.png";
    const std::string coco =
        R"({"images": [{"id": 1, "file_name": ")" + image + R"("}], "categories": []})";
    const std::string row = "0 0.1 0.1 0.9 0.1 0.9 0.9\n";
    for (const std::string& place :
         {"roboflow/" + split, "cvat-coco/images/" + split, "yolo/" + split + "/images",
          "bare-yolo/images/" + split, "darknet/obj_" + split + "_data", "labelme/" + split,
          "cvat/images/" + split, std::string("voc/JPEGImages"), std::string("listed/images")}) {
      folder.write(fs::path(place) / image, png);
    }
    folder.write("roboflow/" + split + "/_annotations.coco.json", coco);
    folder.write("cvat-coco/annotations/instances_" + split + ".json", coco);
    for (const std::string& place :
         {"yolo/" + split + "/labels", "bare-yolo/labels/" + split,
          "darknet/obj_" + split + "_data", std::string("listed/labels")}) {
      folder.write(fs::path(place) / (split + "-1.txt"), row);
    }
    folder.write("listed/" + split + ".txt", "data/images/" + image + "\n");
    folder.write("labelme/" + split + "/" + split + "-1.json",
                 R"({"shapes": [], "imagePath": "old.png"})");
    folder.write("voc/Annotations/" + split + "-1.xml", "<annotation/>");
    folder.write("voc/ImageSets/Main/" + split + ".txt", split + "-1\n");
    cvat += fmt::format(R"(<image name="{}" subset="{}"/>)", image, split);
  }
  folder.write("cvat/annotations.xml", "<annotations>" + cvat + "</annotations>");
  folder.write("yolo/data.yaml",
               "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: [a]");
  folder.write("listed/data.yaml",
               "path: /content/set\ntrain: train.txt\nval: valid.txt\ntest: test.txt\nnc: 1");

  for (const fs::directory_entry& root : fs::directory_iterator(folder.path())) {
    CAPTURE(root.path());
    const LabelSplits splits = find_label_sets(root);
    for (const auto& [source, split, image] :
         {std::tuple{splits.train, Split::kTrain, "train-1.png"},
          std::tuple{splits.val, Split::kVal, "valid-1.png"},
          std::tuple{splits.test, Split::kTest, "test-1.png"}}) {
      Faults faults;
      for (const Dataset& dataset :
           {read_label_set(source.annotations, source.images, faults, split),
            read_label_set(root, {}, faults, split)}) {
        REQUIRE(dataset.images.size() == 1);
        CHECK(fs::path(dataset.images[0].bytes.file).filename() == image);
        CHECK(fs::exists(dataset.images[0].bytes.file));
      }
    }
  }
}

TEST_CASE("masks of objects are told from masks of classes", "[labels]") {
  const testing::TemporaryFolder folder;
  for (int i = 0; i < 4; ++i) {
    cv::Mat objects = cv::Mat::zeros(20, 60, CV_8UC1);
    cv::Mat classes = objects.clone();
    for (int k = 0; k < 3 + i; ++k) {
      objects(cv::Rect(10 * k, 5, 8, 8)) = k + 1;
      classes(cv::Rect(10 * k, 5, 8, 8)) = k % 2 + 1;
    }
    const std::string name = fmt::format("{}.png", i);
    for (const auto& [set, mask] :
         {std::pair{"a/masks", objects}, {"b/masks", classes}, {"c/instances", classes}}) {
      folder.write(fs::path(set) / name, encode_image(mask, ".png"));
      folder.write(fs::path(set).parent_path() / "images" / name, encode_image(mask, ".png"));
    }
  }
  CHECK(find_label_sets(folder / "a").train.annotations == folder / "a/masks");
  CHECK(find_label_sets(folder / "c").train.annotations == folder / "c/instances");
  const LabelSplits semantic = find_label_sets(folder / "b");
  CHECK(semantic.train.masks == folder / "b/masks");
  CHECK(semantic.train.images == folder / "b/images");
  CHECK(semantic.train.annotations.empty());
  CHECK_FALSE(is_given(semantic.val));
}

}  // namespace
}  // namespace maskwright
