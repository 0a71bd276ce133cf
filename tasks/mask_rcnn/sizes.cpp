#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include <maskwright/data/check/summary.h>
#include <maskwright/tasks/mask_rcnn/sizes.h>

namespace maskwright {

namespace {

constexpr int kOctaves = 10;  // Of object sizes: under 8 pixels, 8 to 16, ..., 2048 and over.

constexpr int kBarLength = 30;

// An object that no anchor's shape overlaps this much gets poor proposals wherever it lies.
constexpr double kLeastIou = 0.3;

// Everyday photos always hold some objects too small for any anchor.
constexpr double kNotableShare = 0.15;

int octave_of(double side) {
  return static_cast<int>(std::clamp(std::floor(std::log2(side)) - 2, 0.0, kOctaves - 1.0));
}

std::string octave_name(int octave) {
  if (octave == 0) return "under 8";
  if (octave == kOctaves - 1) return fmt::format("from {}", 4 << octave);
  return fmt::format("{} to {}", 4 << octave, 8 << octave);
}

std::vector<double> anchor_sides(const ModelSpec& model) {
  std::vector<double> sides;
  const int steps = model.anchors.scales_per_octave;
  for (int level = model.fpn.min_level; level <= model.fpn.max_level; ++level) {
    for (int i = 0; i < steps; ++i) {
      sides.push_back(model.anchors.scale.value() *
                      std::exp2(level + static_cast<double>(i) / steps));
    }
  }
  return sides;
}

// With the anchor centred on the object.
double best_iou(cv::Size2d object, const std::vector<double>& sides, const AnchorSpec& anchors) {
  double best = 0;
  for (const double side : sides) {
    for (const auto& [wide, high] : anchors.aspect_ratios.value()) {
      const cv::Size2d anchor(side * wide, side * high);
      const double shared =
          std::min(anchor.width, object.width) * std::min(anchor.height, object.height);
      best = std::max(best, shared / (anchor.area() + object.area() - shared));
    }
  }
  return best;
}

}  // namespace

std::string describe_objects(const Spec& spec, const Dataset& dataset) {
  const std::vector<double> sides = anchor_sides(spec.model);
  std::array<int64_t, kOctaves> objects{};
  std::array<int64_t, kOctaves> unfit{};
  double total = 0;
  double total_unfit = 0;
  for (const Object& object : dataset.objects) {
    if (object.crowd) continue;
    const cv::Size2d size = cv::Size2d(object.box.width, object.box.height) *
                            input_scale(spec, dataset.images[object.image]);
    const int octave = octave_of(std::sqrt(size.area()));
    ++objects[octave];
    ++total;
    if (best_iou(size, sides, spec.model.anchors) >= kLeastIou) continue;
    ++unfit[octave];
    ++total_unfit;
  }
  if (total == 0) return {};

  std::array<std::string, kOctaves> anchors;
  for (const double side : sides) anchors[octave_of(side)] += fmt::format(" {:.0f}", side);
  const int64_t most = std::ranges::max(objects);
  std::string text =
      "object sizes in the model's input (square root of the box's area, in pixels)\n";
  text += fmt::format("{:>12} {:>9} {:{}} {:>14}  anchors\n", "size", "objects", "", kBarLength,
                      "fit no anchor");
  for (int octave = 0; octave < kOctaves; ++octave) {
    if (objects[octave] == 0 && anchors[octave].empty()) continue;
    const std::string bar((objects[octave] * kBarLength + most - 1) / most, '#');
    text += fmt::format("{:>12} {:>9} {:{}} {:>14} {}\n", octave_name(octave), objects[octave], bar,
                        kBarLength, unfit[octave], anchors[octave]);
  }
  if (total_unfit > kNotableShare * total) {
    text += fmt::format(
        "{:.0f}% of the objects fit no anchor (IoU under {}); change model.anchors.scale or "
        "model.anchors.aspect_ratios\n",
        100 * total_unfit / total, kLeastIou);
  }
  if (const auto tiny = static_cast<double>(objects[0]); tiny > kNotableShare * total) {
    text += fmt::format(
        "{:.0f}% of the objects are under 8 pixels; raise data.image_size or set "
        "data.tiles.enabled\n",
        100 * tiny / total);
  }
  return text + "\n";
}

}  // namespace maskwright
