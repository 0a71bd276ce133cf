#include <algorithm>
#include <cmath>
#include <fstream>
#include <map>

#include <maskwright/data/formats/coco.h>
#include <maskwright/data/image/image.h>
#include <maskwright/data/image/output.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/data/outline.h>
#include <maskwright/data/reading.h>
#include <maskwright/data/shards/read.h>
#include <maskwright/data/shards/tfrecord.h>
#include <maskwright/data/shards/write.h>
#include <maskwright/tests/support/files.h>

namespace maskwright {
namespace {

using testing::TemporaryFolder;

// A second writer of tf.Example, straight from the wire format, to make what other tools write.
std::string varint(uint64_t value) {
  std::string bytes;
  for (; value > 127; value >>= 7) bytes += static_cast<char>(value | 128);
  return bytes + static_cast<char>(value);
}

std::string field(int number, const std::string& bytes) {
  return varint(number * 8 + 2) + varint(bytes.size()) + bytes;
}

std::string texts(const std::vector<std::string>& values) {
  std::string list;
  for (const std::string& value : values) list += field(1, value);
  return field(1, list);
}

std::string floats(const std::vector<float>& values) {
  return field(2, field(1, {reinterpret_cast<const char*>(values.data()), values.size() * 4}));
}

std::string integers(const std::vector<int64_t>& values) {
  std::string list;
  for (const int64_t value : values) list += varint(value);
  return field(3, field(1, list));
}

using Features = std::map<std::string, std::string>;

std::string record(const Features& features) {
  std::string entries;
  for (const auto& [key, value] : features) entries += field(1, field(1, key) + field(2, value));
  return frame_record(field(1, entries));
}

std::string mask_png(cv::Rect object, cv::Size size = {16, 8}) {
  cv::Mat mask = cv::Mat::zeros(size, CV_8UC1);
  mask(object) = 1;
  return encode_image(mask, ".png");
}

Features two_objects(const std::string& id) {
  return {{"image/encoded", texts({encode_image({8, 16, CV_8UC3, cv::Scalar(9, 8, 7)}, ".png")})},
          {"image/source_id", texts({id})},
          {"image/filename", texts({id + ".png"})},
          {"image/height", integers({8})},
          {"image/width", integers({16})},
          {"image/object/bbox/xmin", floats({0, 0.5})},
          {"image/object/bbox/xmax", floats({0.25, 1})},
          {"image/object/bbox/ymin", floats({0, 0.25})},
          {"image/object/bbox/ymax", floats({0.5, 1})},
          {"image/object/class/label", integers({7, 3})},
          {"image/object/class/text", texts({"ant", "bee"})},
          {"image/object/mask", texts({mask_png({0, 0, 4, 4}), mask_png({8, 2, 8, 6})})}};
}

Dataset read(const std::filesystem::path& pattern) {
  Faults faults;
  Dataset dataset = read_shards(pattern, faults);
  check_images(dataset, faults);
  return dataset;
}

void check_same(const Dataset& a, const Dataset& b) {
  CHECK(a.classes == b.classes);
  REQUIRE(a.images.size() == b.images.size());
  REQUIRE(a.objects.size() == b.objects.size());
  for (size_t i = 0; i < a.images.size(); ++i) {
    CHECK(a.images[i].id == b.images[i].id);
    CHECK(a.images[i].id.quoted == b.images[i].id.quoted);
    CHECK(a.images[i].name == b.images[i].name);
    CHECK(a.images[i].size() == b.images[i].size());
    CHECK((read_bytes(a.images[i].bytes) == read_bytes(b.images[i].bytes)));
  }
  for (size_t i = 0; i < a.objects.size(); ++i) {
    const Object& x = a.objects[i];
    const Object& y = b.objects[i];
    CHECK(std::tie(x.box, x.area, x.image, x.category, x.crowd, x.outline.kind) ==
          std::tie(y.box, y.area, y.image, y.category, y.crowd, y.outline.kind));
    CHECK(std::ranges::equal(words_of(x.outline, a.outlines), words_of(y.outline, b.outlines)));
  }
}

// Five images with string ids, an unused class, a crowd, a box-only object and an empty image.
ConvertOptions small_set(const TemporaryFolder& folder) {
  std::string images;
  for (int i = 0; i < 5; ++i) {
    write_image(folder / fmt::format("{}.png", i), {8, 16, CV_8UC3, cv::Scalar::all(i)}, "test");
    images += fmt::format(R"({}{{"id": "p{}", "file_name": "{}.png"}})", i ? "," : "", i, i);
  }
  const auto file = folder.write("set.json", R"({"images": [)" + images + R"(],
    "categories": [{"id": 0, "name": "all"}, {"id": 9, "name": "é\"x"}, {"id": 4, "name": "b"}],
    "annotations": [
      {"image_id": "p3", "category_id": 9, "segmentation": [[1.1, 1.3, 9.7, 1.1, 5.3, 6.9]]},
      {"image_id": "p0", "category_id": 4, "bbox": [10.1, 2.2, 7.3, 3.4]},
      {"image_id": "p4", "category_id": 4, "iscrowd": 1,
       "segmentation": {"size": [8, 16], "counts": [10, 20, 98]}}]})");
  return {.images = folder.path(), .annotations = file, .output = folder / "out [1]"};
}

Dataset read_json(const ConvertOptions& options) {
  return load_dataset(Spec{}, {.annotations = options.annotations, .images = options.images});
}

TEST_CASE("shards give the very data set that their COCO file gives", "[shards]") {
  const TemporaryFolder folder;
  ConvertOptions options = small_set(folder);
  options.shards = GENERATE(1, 2, 7);
  const auto files = convert_to_shards(options);
  REQUIRE(files.size() == static_cast<size_t>(options.shards));
  CHECK(files[0].filename() == fmt::format("set-00000-of-0000{}.tfrecord", options.shards));
  folder.write("out [1]/set_warnings.json", "{}");
  check_same(read(options.output), read_json(options));
  check_same(read(options.output / "set*"), read_json(options));
}

TEST_CASE("real COCO annotations survive shards", "[shards][shared]") {
  const auto data = testing::shared("data/coco-mini");
  if (!data) return;
  const TemporaryFolder folder;
  const ConvertOptions options{*data / "images", *data / "val.json", folder.path(), "val", 3};
  convert_to_shards(options);
  check_same(read(folder / "val-*.tfrecord"), read_json(options));
}

TEST_CASE("a shard that TensorFlow wrote equals the COCO file it came from", "[shards][shared]") {
  const auto data = testing::shared("data/tfrecords");
  if (!data) return;
  Faults faults;
  const Dataset truth = read_coco(*data / "microcontrollers-test.json", "", faults);
  const Dataset shard = read(*data);
  REQUIRE(shard.images.size() == 7);
  REQUIRE(shard.objects.size() == truth.objects.size());
  for (size_t i = 0; i < truth.objects.size(); ++i) {
    const Object& got = shard.objects[i];
    const Object& want = truth.objects[i];
    CHECK(shard.images[got.image].id == truth.images[want.image].id);
    CHECK(shard.classes[got.category].name == truth.classes[want.category].name);
    CHECK(shard.rle_of(got) == truth.rle_of(want));
    CHECK(got.box.x == Approx(want.box.x).margin(1e-3));
    CHECK(got.box.height == Approx(want.box.height).margin(1e-3));
    CHECK(read_image(shard.images[got.image]).size() == cv::Size(800, 600));
  }
}

TEST_CASE("records from other converters read alike", "[shards]") {
  const TemporaryFolder folder;
  Features features = two_objects("1");
  Classes classes{{{"3"}, "bee"}, {{"7"}, "ant"}};
  SECTION("all keys") {}
  SECTION("labels but no text") {
    features.erase("image/object/class/text");
    classes = {{{"3"}, "3"}, {{"7"}, "7"}};
  }
  SECTION("text but no labels") {
    features.erase("image/object/class/label");
    features["image/object/class/text"] = texts({"bee", "ant"});
    classes = {{{"1"}, "ant"}, {{"2"}, "bee"}};
  }
  SECTION("only pixels, classes and masks") {
    std::erase_if(features, [](const auto& entry) {
      const std::string& key = entry.first;
      return !key.ends_with("encoded") && !key.ends_with("mask") &&
             !key.starts_with("image/object/class");
    });
  }
  SECTION("a later version of our own key") {
    features["maskwright/exact"] = texts({R"({"version": 2})"});
  }
  const Dataset dataset = read(folder.write("a.record", record(features)));
  CHECK(dataset.classes == classes);
  REQUIRE(dataset.objects.size() == 2);
  CHECK(dataset.images[0].id.text == "1");
  CHECK(dataset.objects[0].category == 1);
  CHECK(dataset.objects[1].category == 0);
  CHECK(dataset.objects[1].box == Box{8, 2, 8, 6});
  CHECK(dataset.objects[1].area == 48);
  CHECK(runs_box(dataset.rle_of(dataset.objects[0]).counts, 8) == Box{0, 0, 4, 4});
  CHECK(read_image(dataset.images[0]).at<cv::Vec3b>(0, 0) == cv::Vec3b(9, 8, 7));
}

TEST_CASE("different images with one id are both kept", "[shards]") {
  const TemporaryFolder folder;
  Features second = two_objects("0");
  second["image/filename"] = texts({"other.png"});
  const Dataset dataset = read(folder.write("a.record", record(two_objects("0")) + record(second)));
  REQUIRE(dataset.images.size() == 2);
  CHECK_FALSE(dataset.images[0].id == dataset.images[1].id);
}

TEST_CASE("a faulty record is named with its offset and cause", "[shards]") {
  const auto [key, value, cause] = GENERATE(table<std::string, std::string, std::string>({
      {"image/encoded", texts({}), "has no image/encoded"},
      {"image/height", integers({1LL << 40}), "the limit is"},
      {"image/object/bbox/xmax", floats({4, 16}), "from 0 to 1"},
      {"image/object/bbox/ymin", floats({0, NAN}), "from 0 to 1"},
      {"image/object/area", floats({1}), "image/object/area has 1 values"},
      {"image/object/class/label", floats({7, 3}), "must be a list of int64"},
      {"image/object/class/text", texts({"cat", "bee"}), "label 7 is 'cat' here and 'ant'"},
      {"image/object/class/text", texts({"\xff", "bee"}), "not UTF-8"},
      {"image/object/mask", texts({mask_png({0, 0, 1, 1}, {4, 4}), ""}), "mask 0 is 4x4"},
  }));
  const TemporaryFolder folder;
  Features faulty = two_objects("2");
  faulty[key] = value;
  const std::string first = record(two_objects("1"));
  CHECK_THROWS_WITH(
      read(folder.write("a.record", first + record(faulty))),
      Mentions(fmt::format("a.record: record 1 at offset {}", first.size())) && Mentions(cause));
}

TEST_CASE("every cut and every changed byte of a shard is refused", "[shards]") {
  const TemporaryFolder folder;
  const std::string first = record(two_objects("1"));
  const std::string whole = first + record(two_objects("2"));
  const auto file = folder / "a.record";
  for (size_t at = 1; at < whole.size(); ++at) {
    const auto place =
        Mentions(at < first.size() ? "record 0 at offset 0"
                                   : fmt::format("record 1 at offset {}", first.size()));
    std::string changed = whole;
    changed[at] = static_cast<char>(changed[at] ^ (1 << at % 8));
    std::ofstream(file) << changed;
    REQUIRE_THROWS_WITH(read(file), place && Mentions("CRC"));
    if (at == first.size()) continue;
    std::ofstream(file) << whole.substr(0, at);
    REQUIRE_THROWS_WITH(read(file), place && Mentions("cut off"));
  }
}

TEST_CASE("faults of whole shards are named", "[shards]") {
  const TemporaryFolder folder;
  ConvertOptions options = small_set(folder);
  options.shards = 2;
  const auto files = convert_to_shards(options);
  Faults faults;
  SECTION("cut between two records") {
    const std::string name = files[0];
    std::filesystem::resize_file(name, locate_records(name, faults)[2].offset);
    CHECK_THROWS_WITH(read(options.output), Mentions("cut off after 2 of its 3 records"));
  }
  SECTION("two conversions in one folder") {
    options.shards = 1;
    convert_to_shards(options);
    CHECK_THROWS_WITH(read(options.output), Mentions("two conversions"));
  }
  SECTION("a shard is absent") {
    std::filesystem::remove(files[1]);
    CHECK(read_shards(options.output, faults).images.size() == 3);
    CHECK(std::ranges::any_of(faults.groups(), [](const FaultGroup& group) {
      return group.examples[0].ends_with("only 1 of its 2 shards are read");
    }));
  }
  SECTION("nothing matches") {
    CHECK_THROWS_WITH(read(options.output / "val*"), Mentions("no shard matches"));
  }
  SECTION("gzip") {
    CHECK_THROWS_WITH(read(folder.write("z", "\x1f\x8b compressed bytes")), Mentions("gunzip"));
  }
  SECTION("a length past the limit") {
    const std::string length("\0\0\0\0\0\1\0\0", 8);
    CHECK_THROWS_WITH(read(folder.write("big", frame_record(length).substr(12))),
                      Mentions("the limit is"));
  }
  SECTION("a tag that leaves the folder") {
    options.tag = "../set";
    CHECK_THROWS_AS(convert_to_shards(options), InputError);
  }
}

TEST_CASE("gathering faults keeps the sound records", "[shards]") {
  const TemporaryFolder folder;
  const auto file = folder.write(
      "a.record", record(two_objects("1")) + frame_record("\xff") + record(two_objects("2")));
  Faults faults(Faults::Mode::kGather);
  CHECK(read_shards(file, faults).images.size() == 2);
  CHECK_THAT(faults.groups().at(0).examples.at(0), Mentions("is not a tf.Example"));
}

}  // namespace
}  // namespace maskwright
