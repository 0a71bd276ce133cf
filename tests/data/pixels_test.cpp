#include <algorithm>
#include <map>
#include <set>

#include <maskwright/data/image/pixels.h>
#include <maskwright/data/image/tiff.h>
#include <maskwright/data/loader.h>
#include <maskwright/data/loading/sampler.h>
#include <maskwright/data/loading/view.h>
#include <maskwright/data/loading/visits.h>
#include <maskwright/data/pixel_defaults.h>
#include <maskwright/data/reading.h>
#include <maskwright/data/shapes.h>
#include <maskwright/tests/support/files.h>

namespace maskwright {
namespace {

using Ranges = std::vector<std::array<double, 2>>;

cv::Mat noise(cv::Size size, int type, double low, double high, uint64_t seed = 1) {
  cv::Mat image(size, type);
  cv::Mat flat = image.reshape(1);
  cv::RNG(seed).fill(flat, cv::RNG::UNIFORM, low, high);
  return image;
}

Dataset set_of(const testing::TemporaryFolder& folder, const std::vector<cv::Mat>& images,
               bool alpha = false) {
  Dataset set;
  for (const cv::Mat& image : images) {
    const std::string name = std::to_string(set.images.size()) + ".tif";
    set.images.push_back({.bytes = {folder.write(name, encode_tiff(image, alpha))}});
  }
  Faults faults;
  check_images(set, faults);
  return set;
}

TEST_CASE("channels and range follow from the data", "[pixels]") {
  const testing::TemporaryFolder folder;
  const auto chosen = [&](const cv::Mat& image, bool alpha = false, const Spec* trained = nullptr) {
    Spec spec;
    choose_pixels(spec, set_of(folder, {image, image}, alpha), trained);
    return spec;
  };
  cv::Mat frame = noise({100, 100}, CV_16UC1, 200, 3000);
  frame.at<uint16_t>(3, 3) = 65535;
  const Spec deep = chosen(frame);
  CHECK(deep.model.input_channels == 1);
  CHECK(deep.data.pixel_range->at(0)[0] == Approx(200).margin(15));
  CHECK(deep.data.pixel_range->at(0)[1] == Approx(3000).margin(15));
  CHECK(!deep.model.freeze_blocks);

  const Spec bands = chosen(noise({40, 40}, CV_32FC(7), -0.01, 0.01));
  CHECK(bands.model.input_channels == 7);
  CHECK(bands.data.pixel_range->at(6)[1] == Approx(0.01).epsilon(0.02));
  CHECK(bands.model.freeze_blocks == std::vector<int>());

  for (const cv::Mat& plain : {noise({40, 40}, CV_8UC1, 0, 256), noise({40, 40}, CV_8UC3, 0, 9),
                               cv::Mat(noise({40, 40}, CV_16UC1, 0, 256) * 257)}) {
    CHECK(chosen(plain).model.input_channels == 3);
    CHECK(chosen(plain).data.pixel_range == Ranges());
  }

  cv::Mat four = noise({40, 40}, CV_8UC4, 0, 256);
  CHECK(chosen(four, true).model.input_channels == 4);
  cv::insertChannel(noise({40, 40}, CV_8UC1, 0, 2) * 255, four, 3);
  CHECK(chosen(four, true).model.input_channels == 3);

  CHECK(chosen(noise({50, 50}, CV_16UC1, 300, 2500), false, &deep).data.pixel_range ==
        deep.data.pixel_range);
  CHECK(chosen(noise({50, 50}, CV_32FC1, 0, 1), false, &deep).data.pixel_range->at(0)[1] < 2);

  Spec spec;
  const cv::Mat five = noise({9, 9}, CV_8UC(5), 0, 9);
  CHECK_THROWS_WITH(choose_pixels(spec, set_of(folder, {five, five, four})),
                    Catch::Contains("2.tif: has 4 channels, but the model takes 5"));
}

TEST_CASE("each channel of a deep batch is what the 8-bit batch holds", "[pixels]") {
  const testing::TemporaryFolder folder;
  write_shapes(folder.path(), {.train_images = 4, .val_images = 1, .height = 100, .width = 120});
  Spec plain{.task = GENERATE(TaskKind::kMaskRcnn, TaskKind::kUnet),
             .data = {.train = {.annotations = folder / "train.json", .images = folder / "images"},
                      .image_size = {{64, 96}},
                      .augment = {.vertical_flip = 0.5,
                                  .scale = {{0.6, 5}},
                                  .copy_paste = 0.7,
                                  .rotation = 20},
                      .interpolation = GENERATE(Interpolation::kBilinear, Interpolation::kNearest,
                                                Interpolation::kBicubic, Interpolation::kArea)},
             .model = {.input_channels = 1}};
  const Dataset bytes = load_dataset(plain, plain.data.train);
  Dataset bands = bytes;
  for (ImageRecord& image : bands.images) {
    cv::Mat samples;
    cv::merge(std::vector(6, read_image(image, 1)), samples);
    samples.convertTo(samples, CV_16U, 10, 500);
    image.bytes = {folder.write(image.id.text + ".tif", encode_tiff(samples, false))};
  }
  Spec deep = plain;
  deep.model.input_channels = 6;
  deep.data.pixel_range = Ranges{{500, 3050}};

  const Array wanted = Loader(plain, bytes, {.batch_size = 6}).next().arrays.at("images");
  const Array found = Loader(deep, bands, {.batch_size = 6}).next().arrays.at("images");
  for (int n = 0; n < 6; ++n) {
    cv::Mat plane;
    cv::extractChannel(image_view(found, n), plane, n);
    plane.convertTo(plane, CV_8U);
    CHECK(cv::norm(plane, image_view(wanted, n), cv::NORM_INF) <= 3);
  }

  cv::Mat flat(8, 8, CV_32FC(6));
  flat.reshape(1).setTo(100);
  Random random{1};
  jitter_colors({.color_jitter = 0.5}, random, flat);
  CHECK(flat.ptr<float>()[5] != 100);
  CHECK(flat.ptr<float>()[5] == flat.ptr<float>()[0]);
}

TEST_CASE("a TIFF with any bytes changed is read or refused", "[pixels]") {
  const std::string whole = encode_tiff(noise({9, 7}, CV_16UC(5), 0, 4), true);
  const size_t directory = number_at(whole, 4, 4, false);
  int read = 0;
  for (uint64_t seed = 0; seed < 3000; ++seed) {
    Random random{seed};
    std::string bytes = whole;
    for (uint64_t left = 1 + random.below(3); left > 0; --left) {
      bytes[directory + random.below(bytes.size() - directory)] =
          static_cast<char>(random.below(random.chance(0.7) ? 10 : 256));
    }
    try {
      const ImageInfo info = probe_image(bytes, "a");
      if (info.stored.area() > 1 << 16) continue;
      const StoredImage image = expanded(decode_stored(bytes, "a"));
      read += 1;
      if (image.samples.size() != info.upright() || image.samples.channels() != info.channels) {
        FAIL("seed " << seed);
      }
    } catch (const InputError&) {
    }
  }
  CHECK(read > 100);
}

TEST_CASE("large images give their tiles in visits, each as often as before", "[pixels]") {
  Dataset set;
  for (int i = 0; i < 80; ++i)
    set.images.push_back({.height = 6400, .width = 6400 + 6400 * (i % 2)});
  const Spec spec{.data = {.image_size = {{640, 640}}, .tiles = {.enabled = true}}};
  const Sampler sampler(spec, set, 4, true);
  REQUIRE(sampler.epoch_size() == 12'000);
  std::map<int, int> tiles;
  std::map<int, int> last_seen;
  int decodes = 0;
  int mixed = 0;
  for (int batch = 0; batch < 3000; ++batch) {
    const std::vector<int> images = sampler.draw(batch).images;
    mixed += std::set(images.begin(), images.end()).size() >= 3 ? 1 : 0;
    for (const int image : images) {
      decodes += tiles[image]++ == 0 || batch - last_seen[image] > 2 ? 1 : 0;
      last_seen[image] = batch;
    }
  }
  for (const auto& [image, count] : tiles) CHECK(count == 100 + 100 * (image % 2));
  CHECK(decodes <= 170);
  CHECK(mixed > 2900);

  set.images.resize(8);
  CHECK(Sampler(spec, set, 4, true).open_images() == 0);
}

TEST_CASE("a batch of tiles has slots for a tile's objects, not for an image's", "[pixels]") {
  const Spec spec{.data = {.image_size = {{64, 96}},
                           .augment = {.scale = {{0.5, 1.5}}},
                           .tiles = {.enabled = true, .scale = 0.8}}};
  Dataset set{.images = {{.height = 1500, .width = 2000}}};
  Random random{3};
  for (int i = 0; i < 5000; ++i) {
    set.objects.push_back({.box = {random.uniform(-9, 2000), random.uniform(-9, 1500), 12, 12}});
  }
  Faults faults;
  finish_objects(set, faults);
  const int64_t bound = most_in_a_tile(spec, set, set.images[0], std::vector<int64_t>(5000, 1));
  int64_t most = 0;
  for (int y = 0; y < 1500; y += 37) {
    for (int x = 0; x < 2000; x += 37) {
      const cv::Rect2d tile(x, y, 96 / 0.4, 64 / 0.4);
      most = std::max<int64_t>(
          most, std::ranges::count_if(set.objects, [&](const Object& object) {
            return !(tile & cv::Rect2d(object.box.x, object.box.y, 12, 12)).empty();
          }));
    }
  }
  CHECK(bound >= most);
  CHECK(bound < 1.5 * most);
}

}  // namespace
}  // namespace maskwright
