#include <maskwright/data/dataset.h>
#include <maskwright/tasks/mask_rcnn/fit_anchors.h>
#include <maskwright/train/run/quantile.h>

namespace maskwright {
namespace {

using Ratios = std::vector<std::array<double, 2>>;

constexpr std::array<double, 5> kScales{8, 6, 4, 3, 2};  // The usual one first.
constexpr double kCoveredIou = 0.5;
constexpr double kClearGain = 0.05;  // In the share of objects covered.
constexpr size_t kMaxObjects = 4000;

/// Of evenly spread objects, in input pixels.
std::vector<cv::Size2d> object_sizes(const Spec& spec, const Dataset& set) {
  const auto [height, width] = *spec.data.image_size;
  std::vector<cv::Size2d> sizes;
  for (size_t i = 0; i < set.objects.size(); i += 1 + set.objects.size() / kMaxObjects) {
    const Object& object = set.objects[i];
    if (object.crowd || object.box.width <= 0 || object.box.height <= 0) continue;
    const ImageRecord& image = set.images[object.image];
    const double zoom = spec.data.tiles.enabled
                            ? spec.data.tiles.scale
                            : std::min(1.0 * height / image.height, 1.0 * width / image.width);
    sizes.emplace_back(object.box.width * zoom, object.box.height * zoom);
  }
  return sizes;
}

/// Width and height multipliers of unit area.
std::array<double, 2> multipliers(double height_over_width) {
  const double root = std::sqrt(height_over_width);
  return {std::round(1000 / root) / 1000, std::round(1000 * root) / 1000};
}

/// One shape for each third of the objects, from wide to tall.
Ratios typical_ratios(const std::vector<cv::Size2d>& sizes) {
  std::vector<double> ratios;
  for (const cv::Size2d& size : sizes) {
    ratios.push_back(std::clamp(size.height / size.width, 1.0 / 16, 16.0));
  }
  return {multipliers(quantile(ratios, 1.0 / 6)), multipliers(quantile(ratios, 0.5)),
          multipliers(quantile(ratios, 5.0 / 6))};
}

/// The share of objects that some anchor at their centre overlaps well.
double coverage(const std::vector<cv::Size2d>& sizes, const ModelSpec& model, double scale,
                const Ratios& ratios) {
  std::vector<cv::Size2d> anchors;
  const int per_octave = model.anchors.scales_per_octave;
  for (int i = model.fpn.min_level * per_octave; i < (model.fpn.max_level + 1) * per_octave; ++i) {
    const double side = scale * std::exp2(1.0 * i / per_octave);
    for (const auto& [x, y] : ratios) anchors.emplace_back(side * x, side * y);
  }
  const auto covered = std::ranges::count_if(sizes, [&](const cv::Size2d& size) {
    return std::ranges::any_of(anchors, [&](const cv::Size2d& anchor) {
      const double both = std::min(size.width, anchor.width) * std::min(size.height, anchor.height);
      return both >= kCoveredIou * (size.area() + anchor.area() - both);
    });
  });
  return static_cast<double>(covered) / static_cast<double>(sizes.size());
}

}  // namespace

AnchorSpec fit_anchors(const Spec& spec, const Dataset& train_set) {
  const AnchorSpec& given = spec.model.anchors;
  AnchorSpec best = given;
  best.scale = given.scale.value_or(kScales[0]);
  best.aspect_ratios =
      given.aspect_ratios.value_or(Ratios{multipliers(0.5), multipliers(1), multipliers(2)});
  const std::vector<cv::Size2d> sizes = object_sizes(spec, train_set);
  if (sizes.empty()) return best;

  double best_coverage = 0;
  const std::array choices{*best.aspect_ratios,
                           given.aspect_ratios.value_or(typical_ratios(sizes))};
  for (const double candidate : kScales) {
    const double scale = given.scale.value_or(candidate);
    for (const Ratios& ratios : choices) {
      const double covered = coverage(sizes, spec.model, scale, ratios);
      if (covered < best_coverage + kClearGain) continue;
      best_coverage = covered;
      best.scale = scale;
      best.aspect_ratios = ratios;
    }
  }
  return best;
}

}  // namespace maskwright
