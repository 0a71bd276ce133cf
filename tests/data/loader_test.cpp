#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <atomic>

#include <maskwright/data/loader.h>
#include <maskwright/data/loading/instances.h>
#include <maskwright/data/outline.h>
#include <maskwright/data/reading.h>
#include <maskwright/data/shapes.h>
#include <maskwright/tests/support/files.h>

namespace maskwright {
namespace {

struct Shapes {
  testing::TemporaryFolder folder;
  Spec spec{.data = {.train = {.annotations = folder / "train.json", .images = folder / "images"},
                     .image_size = {{96, 128}},
                     .workers = 3}};
  Dataset dataset;

  Shapes() {
    write_shapes(folder.path(), {.train_images = 10, .val_images = 1, .height = 100, .width = 120});
    dataset = load_dataset(spec, spec.data.train);
  }

  void augment_strongly() {
    spec.data.augment = {.vertical_flip = 0.5, .scale = {{0.6, 3}}, .copy_paste = 0.7};
  }
};

std::string bytes_of(const Batch& batch, const char* name) {
  const auto bytes = batch.arrays.at(name).as<char>();
  return {bytes.begin(), bytes.end()};
}

bool same(const Batch& a, const Batch& b) {
  return a.index == b.index && a.images == b.images &&
         std::ranges::all_of(a.arrays, [&](const auto& entry) {
           return bytes_of(a, entry.first.c_str()) == bytes_of(b, entry.first.c_str());
         });
}

/// Reads a slot as core/batch_layout.h describes it, pixel by pixel, with none of the loader's
/// code.
cv::Mat mask_of(const MaskHeader& header, std::span<const uint32_t> all_words, cv::Size canvas) {
  const auto words = all_words.subspan(header.offset, header.words);
  cv::Mat mask = cv::Mat::zeros(canvas, CV_8UC1);
  for (int i = 0; i < canvas.area(); ++i) {
    const cv::Point at(i % canvas.width, i / canvas.width);
    const cv::Point2f p((at.x + 0.5F) * header.scale_x + header.shift_x,
                        (at.y + 0.5F) * header.scale_y + header.shift_y);
    if (header.kind == MaskKind::kPolygons) {
      const cv::Mat points(static_cast<int>(words[0]), 1, CV_32FC2,
                           const_cast<uint32_t*>(&words[1]));
      mask.data[i] = cv::pointPolygonTest(points, p, false) > 0 ? 255 : 0;
    } else if (cv::Rect2f(0, 0, header.width, header.height).contains(p)) {
      const uint32_t place = cvFloor(p.x) * header.height + cvFloor(p.y);
      mask.data[i] =
          (std::upper_bound(words.begin(), words.end(), place) - words.begin()) % 2 * 255;
    }
  }
  return mask;
}

/// Shapes are brighter than any background, so the pixels tell where the masks must be.
void check_objects_lie_on_their_pixels(const Batch& batch, int64_t entry) {
  const cv::Mat pixels = image_view(batch.arrays.at("images"), entry);
  cv::Mat grey;
  cv::cvtColor(pixels, grey, cv::COLOR_RGB2GRAY);
  const int64_t slots = batch.arrays.at("labels").shape[1];
  cv::Mat covered = cv::Mat::zeros(pixels.size(), CV_8UC1);
  for (int64_t slot = entry * slots; slot < (entry + 1) * slots; ++slot) {
    if (batch.arrays.at("labels").as<int32_t>()[slot] == 0) break;
    const cv::Mat mask = mask_of(batch.arrays.at("mask_headers").as<MaskHeader>()[slot],
                                 batch.arrays.at("mask_words").as<uint32_t>(), pixels.size());
    const cv::Vec4f box = batch.arrays.at("boxes").as<cv::Vec4f>()[slot];
    REQUIRE((box[0] >= 0 && box[0] < box[2] && box[2] <= pixels.cols && box[1] >= 0 &&
             box[1] < box[3] && box[3] <= pixels.rows));
    if (cv::countNonZero(mask) < 30) {
      covered |= mask;
      continue;
    }
    const cv::Rect tight = cv::boundingRect(mask);
    // A sharp corner can end a few pixels beyond the last pixel centre that it covers.
    CHECK(cv::norm(box - cv::Vec4f(tight.x, tight.y, tight.br().x, tight.br().y), cv::NORM_INF) <
          6);
    cv::Mat core;
    cv::erode(mask, core, cv::Mat());
    REQUIRE(cv::countNonZero(core & covered) == 0);
    covered |= mask;
  }
  cv::Mat wrong;
  cv::erode((grey > 95) ^ covered, wrong, cv::Mat(), {-1, -1}, 1, cv::BORDER_CONSTANT, 0);
  REQUIRE(cv::countNonZero(wrong) < 10);
}

TEST_CASE_METHOD(Shapes, "boxes and masks follow the pixels through every augmentation") {
  augment_strongly();
  AugmentSpec& augment = spec.data.augment;
  if (GENERATE(false, true)) augment.quarter_turn = 0.75;
  if (GENERATE(false, true)) augment.rotation = 180;
  if (GENERATE(false, true)) augment.mosaic = 0.7;
  // Pasting drops what is nearly covered, and among more draws some of that would show.
  if (augment.rotation > 0 || augment.mosaic) augment.copy_paste = 0;
  SECTION("polygons") {}
  SECTION("tiles") { spec.data.tiles = {.enabled = true, .scale = 1.2}; }
  SECTION("runs") {
    for (Object& object : dataset.objects)
      object.outline = append_outline(dataset.rle_of(object), dataset.outlines);
  }
  Loader loader(spec, dataset, {.batch_size = 2});
  for (int i = 0; i < 15; ++i) {
    const Batch batch = loader.next();
    for (const int64_t entry : {0, 1}) check_objects_lie_on_their_pixels(batch, entry);
  }
}

TEST_CASE_METHOD(Shapes, "a run ends without mosaics and quarter turns") {
  spec.data.augment.scale = {1, 1};
  spec.data.augment.horizontal_flip = 0;
  spec.train.steps = 100;
  Spec turned = spec;
  turned.data.augment.quarter_turn = 1;
  if (GENERATE(false, true)) turned.data.augment.mosaic = 1;
  const auto is_plain = [&](int64_t step) {
    const LoaderOptions options{.batch_size = 2, .first_batch = step};
    return same(Loader(turned, dataset, options).next(), Loader(spec, dataset, options).next());
  };
  CHECK_FALSE(is_plain(69));
  CHECK(is_plain(70));
}

TEST_CASE_METHOD(Shapes, "a batch depends on its index, not on threads, cache or history") {
  augment_strongly();
  spec.data.augment.color_jitter = 0.3;
  Loader from_start(spec, dataset, {.batch_size = 4});
  for (int i = 0; i < 7; ++i) (void)from_start.next();
  const Batch seventh = from_start.next();
  CHECK_FALSE(same(from_start.next(), seventh));
  from_start.seek(7);
  CHECK(same(from_start.next(), seventh));
  spec.data.workers = 1;
  CHECK(same(Loader(spec, dataset, {.batch_size = 4, .first_batch = 7, .cache_bytes = 0}).next(),
             seventh));
  ++spec.seed;
  CHECK_FALSE(same(Loader(spec, dataset, {.batch_size = 4, .first_batch = 7}).next(), seventh));
}

TEST_CASE_METHOD(Shapes, "the ranks' batches join into the batch of one process") {
  augment_strongly();
  Loader whole(spec, dataset, {.batch_size = 4});
  Loader first(spec, dataset, {.batch_size = 2, .rank = 0, .ranks = 2});
  Loader second(spec, dataset, {.batch_size = 2, .rank = 1, .ranks = 2});
  for (int i = 0; i < 4; ++i) {
    const std::array batches{whole.next(), first.next(), second.next()};
    for (const char* name : {"images", "keys", "boxes", "labels"}) {
      const bool joins =
          bytes_of(batches[0], name) == bytes_of(batches[1], name) + bytes_of(batches[2], name);
      CHECK(joins);
    }
  }
}

TEST_CASE_METHOD(Shapes, "without augmentation images come in order, only fitted") {
  augment_strongly();
  std::atomic<int> blocks = 0;
  const Allocator allocator = [&](size_t bytes) {
    ++blocks;
    return std::shared_ptr<void>(std::malloc(bytes), std::free);
  };
  Loader loader(spec, dataset,
                {.batch_size = 4, .first_batch = 2, .augment = false, .allocator = allocator});
  const Batch batch = loader.next();
  CHECK(batch.images == std::vector{8, 9, 0, 1});
  CHECK(blocks >= 6);
  const cv::Mat fitted(96, 128, CV_8UC3);
  place_image(read_image(dataset.images[8]), fit_image({120, 100}, {128, 96}, Fit::kPadCorner),
              Interpolation::kBilinear, fitted);
  CHECK(cv::norm(fitted, image_view(batch.arrays.at("images"), 0)) == 0);
}

TEST_CASE_METHOD(Shapes, "images with 2,000 objects or none keep every object") {
  dataset.objects.assign(2000, dataset.objects[0]);
  dataset.objects[0].crowd = true;
  Faults faults;
  finish_objects(dataset, faults);
  const Batch batch = Loader(spec, dataset, {.augment = false}).next();
  const auto labels = batch.arrays.at("labels").as<int32_t>();
  CHECK(batch.arrays.at("labels").shape == std::vector<int64_t>{2, 2016});
  CHECK(std::ranges::count(labels, 0) == 2 * 2016 - 2000);
  CHECK(labels[0] == kCrowdLabel);
  spec.data.skip_crowd = true;
  CHECK(Loader(spec, dataset, {.augment = false}).next().arrays.at("labels").as<int32_t>()[0] > 0);
}

TEST_CASE_METHOD(Shapes, "an image that turns unreadable is replaced and counted") {
  Loader loader(spec, dataset, {.batch_size = 10});
  (void)loader.next();
  folder.write("images/train/0004.png", "no longer an image");
  loader.seek(1);
  CHECK(std::ranges::count(loader.next().images, 3) == 0);
  CHECK(std::ranges::count(loader.next().images, 3) == 0);
  CHECK(loader.unreadable_images() == 1);

  std::filesystem::remove_all(folder / "images");
  loader.seek(3);
  CHECK_THROWS_WITH(loader.next(), Mentions("cannot be read"));
}

TEST_CASE_METHOD(Shapes, "UNet's labels follow the pixels, and padding is ignored") {
  spec.task = TaskKind::kUnet;
  spec.data.fit = Fit::kPadCenter;
  spec.data.augment = {.vertical_flip = 0.5, .scale = {{0.6, 1.5}}, .rotation = 30, .crop = 0.5};
  const Dataset painted = load_dataset(spec, spec.data.train);
  const Dataset paired =
      load_dataset(spec, {.images = folder / "images/train", .masks = folder / "masks/train"});
  REQUIRE(paired.classes.size() == 4);
  Loader loader(spec, paired, {.batch_size = 1});
  Loader from_coco(spec, painted, {.batch_size = 1});
  for (int i = 0; i < 20; ++i) {
    const Batch batch = loader.next();
    REQUIRE(same(batch, from_coco.next()));
    const cv::Mat labels = image_view(batch.arrays.at("labels"), 0);
    cv::Mat grey;
    cv::cvtColor(image_view(batch.arrays.at("images"), 0), grey, cv::COLOR_RGB2GRAY);
    REQUIRE(cv::countNonZero((labels > 3) & (labels != kIgnoreLabel)) == 0);
    cv::Mat wrong =
        ((grey > 95) ^ ((labels > 0) & (labels <= 3))) | ((grey == 0) ^ (labels == kIgnoreLabel));
    cv::erode(wrong, wrong, cv::Mat(), {-1, -1}, 1, cv::BORDER_CONSTANT, 0);
    REQUIRE(cv::countNonZero(wrong) == 0);
  }
}

TEST_CASE("hue keeps the greys, blur the mean, and noise stays within its deviation") {
  const cv::Scalar colour(180, 90, 60);
  double most_noise = 0;
  double most_hue = 0;
  double least_contrast = 255;
  for (uint64_t seed = 0; seed < 30; ++seed) {
    Random random{seed};
    cv::Mat pixels(64, 64, CV_8UC3, colour);
    pixels.row(0).setTo(cv::Scalar::all(100));
    jitter_colors({.hue = 0.2}, random, pixels);
    CHECK(cv::norm(cv::mean(pixels.row(0)), cv::Scalar(100, 100, 100)) == 0);
    CHECK(cv::sum(cv::mean(pixels.row(1)))[0] == Approx(330).margin(2));
    most_hue = std::max(most_hue, cv::norm(cv::mean(pixels.row(1)), colour));

    cv::Mat bands(64, 64, CV_32FC(5));
    bands.reshape(1).setTo(100);
    jitter_colors({.noise = 0.04}, random, bands);
    most_noise = std::max(most_noise, cv::norm(bands.reshape(1) - 100) / std::sqrt(64 * 64 * 5));

    cv::Mat dot = cv::Mat::zeros(33, 33, CV_32F);
    dot.at<float>(16, 16) = 255;
    jitter_colors({.blur = 2}, random, dot);
    CHECK(cv::sum(dot)[0] == Approx(255));
    least_contrast = std::min<double>(least_contrast, dot.at<float>(16, 16));
  }
  CHECK(most_hue > 50);
  CHECK((most_noise > 7 && most_noise < 0.04 * 255 * 1.03));
  CHECK((least_contrast > 9 && least_contrast < 30));
}

TEST_CASE("colour jitter stays within its reach and keeps grey grey") {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    Random random{seed};
    const cv::Mat pixels(9, 33, CV_8UC3, cv::Scalar::all(100));
    jitter_colors({.color_jitter = 0.2}, random, pixels.colRange(0, 32));
    const auto& pixel = pixels.at<cv::Vec3b>(8, 31);
    CHECK(std::abs(pixel[0] - Random{seed}.uniform(80, 120)) <= 1);
    CHECK(std::abs(pixel[0] - pixel[2]) <= 1);
    CHECK(pixels.at<cv::Vec3b>(0, 32)[0] == 100);
  }
}

}  // namespace
}  // namespace maskwright
