#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include <maskwright/core/io/output_guard.h>
#include <maskwright/core/random.h>
#include <maskwright/core/threads.h>
#include <maskwright/data/formats/coco.h>
#include <maskwright/data/image/image.h>
#include <maskwright/data/image/output.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/data/outline.h>
#include <maskwright/data/reading.h>
#include <maskwright/data/shapes.h>

namespace maskwright {
namespace {

struct ShapeKind {
  const char* name;
  int corners;
};

constexpr std::array<ShapeKind, 3> kKinds{{{"circle", 32}, {"square", 4}, {"triangle", 3}}};

constexpr const char* kSealKind = "shapes";

struct Disc {
  cv::Point2d centre;
  double radius = 0;
};

std::vector<float> regular_polygon(const Disc& disc, int corners, double angle) {
  const auto tenths = [](double value) { return polygon_coordinate(std::round(value * 10) / 10); };
  std::vector<float> points;
  for (int i = 0; i < corners; ++i) {
    const double turn = angle + 2 * std::numbers::pi * i / corners;
    points.push_back(tenths(disc.centre.x + disc.radius * std::cos(turn)));
    points.push_back(tenths(disc.centre.y + disc.radius * std::sin(turn)));
  }
  return points;
}

/// Shapes never touch, so that each polygon is the whole truth about its pixels.
void add_objects(Dataset& dataset, int max_objects, Random& random) {
  constexpr int kTriesPerObject = 10;
  const ImageRecord& image = dataset.images.back();
  const size_t wanted = 1 + random.below(max_objects);
  const double room =
      std::min(image.width, image.height) * std::min(1.0, 2 / std::sqrt(max_objects));
  std::vector<Disc> discs;
  for (size_t tries = 0; tries < kTriesPerObject * wanted && discs.size() < wanted; ++tries) {
    const double radius = std::max(2.0, room * random.uniform(0.12, 0.26));
    const double x = random.uniform(radius, image.width - radius);
    const Disc placed{{x, random.uniform(radius, image.height - radius)}, radius};
    if (std::ranges::any_of(discs, [&](const Disc& other) {
          return cv::norm(other.centre - placed.centre) < other.radius + radius + 1;
        })) {
      continue;
    }
    discs.push_back(placed);
    const auto kind = static_cast<int32_t>(random.below(kKinds.size()));
    const double angle = random.uniform(0, 2 * std::numbers::pi);
    dataset.objects.push_back(
        {.box = {.width = kUnknown},
         .area = kUnknown,
         .outline = append_outline({regular_polygon(placed, kKinds[kind].corners, angle)},
                                   dataset.outlines),
         .image = static_cast<int32_t>(dataset.images.size() - 1),
         .category = kind});
  }
}

cv::Scalar random_color(Random& random, double low, double high) {
  cv::Scalar color;
  for (int channel = 0; channel < 3; ++channel) color[channel] = random.uniform(low, high);
  return color;
}

void draw(const Dataset& dataset, const ImageRecord& image, Random random,
          const std::filesystem::path& folder) {
  cv::Mat patches(4, 4, CV_8UC3);
  for (cv::Vec3b& patch : cv::Mat_<cv::Vec3b>(patches)) {
    const cv::Scalar color = random_color(random, 10, 80);
    patch = cv::Vec3d(color[0], color[1], color[2]);
  }
  cv::Mat pixels;
  cv::resize(patches, pixels, image.size(), 0, 0, cv::INTER_LINEAR_EXACT);
  cv::Mat labels = cv::Mat::zeros(image.size(), CV_8UC1);
  for (const Object& object : dataset.objects_of(image)) {
    const cv::Mat mask = rle_to_bitmap(dataset.rle_of(object));
    pixels.setTo(random_color(random, 110, 255), mask);
    labels.setTo(object.category + 1, mask);
  }
  write_image(folder / "images" / image.name, pixels, kSealKind);
  write_image(folder / "masks" / image.name, labels, kSealKind);
}

std::string image_name(const std::string& split, int id) {
  return fmt::format("{}/{:04}.png", split, id);
}

void check_split(const std::filesystem::path& folder, const std::string& split, int first_id,
                 int count) {
  const Recognizer unsealed =
      starting_with(std::string(kUnsealedCocoStart) + R"({"id": 1, "name": "circle"},
{"id": 2, "name": "square"},
{"id": 3, "name": "triangle"}
],)");
  const std::filesystem::path labels = folder / (split + ".json");
  const Recognizer image = image_of_kind(kSealKind, is_recognized(labels, unsealed));
  OutputGuard guard;
  guard.check_derived(labels, sealed_as(kSealKind, unsealed));
  for (int id = first_id; id < first_id + count; ++id) {
    for (const char* part : {"images", "masks"})
      guard.check_derived(folder / part / image_name(split, id), image);
  }
}

void write_split(const std::filesystem::path& folder, const std::string& split, int first_id,
                 int count, const ShapesOptions& options) {
  Dataset dataset;
  for (const ShapeKind& kind : kKinds)
    dataset.classes.push_back({{std::to_string(dataset.classes.size() + 1)}, kind.name});
  const auto draws = [&](size_t i, uint64_t purpose) {
    return Random{options.seed, first_id + i, purpose};
  };
  for (int i = 0; i < count; ++i) {
    dataset.images.push_back({.id = {std::to_string(first_id + i)},
                              .name = image_name(split, first_id + i),
                              .height = options.height,
                              .width = options.width});
    Random random = draws(i, 0);
    add_objects(dataset, options.max_objects, random);
  }
  Faults faults;
  finish_objects(dataset, faults);
  parallel_for(count, [&](size_t i) { draw(dataset, dataset.images[i], draws(i, 1), folder); });
  write_coco(folder / (split + ".json"), dataset, kSealKind);
}

}  // namespace

void write_shapes(const std::filesystem::path& folder, const ShapesOptions& options) {
  check_split(folder, "train", 1, options.train_images);
  check_split(folder, "val", 1 + options.train_images, options.val_images);
  write_split(folder, "train", 1, options.train_images, options);
  write_split(folder, "val", 1 + options.train_images, options.val_images, options);
}

}  // namespace maskwright
