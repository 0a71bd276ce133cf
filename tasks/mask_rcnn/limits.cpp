#include <algorithm>
#include <cmath>
#include <map>

#include <maskwright/core/log.h>
#include <maskwright/core/spec/fields.h>
#include <maskwright/data/check/summary.h>
#include <maskwright/runtime/object_limit.h>
#include <maskwright/tasks/mask_rcnn/limits.h>
#include <maskwright/train/run/quantile.h>

namespace maskwright {
namespace {

constexpr double kRoom = 1.5;  // For fuller images than the labelled ones, and for false objects.
constexpr double kUsualQuantile = 0.9;
// For each object: candidates before NMS, and proposals after it.
constexpr double kCandidates = 8;
constexpr double kProposals = 4;
// Training costs grow with these, and it learns from a sample of the objects too.
constexpr int kMostTrainCandidates = 6000;
constexpr int kMostTrainProposals = 3000;
constexpr int kMostSamples = 1024;

int objects_in_image(const Dataset& set, const ImageRecord& image) {
  return static_cast<int>(std::ranges::count(set.objects_of(image), false, &Object::crowd));
}

/// With tiles, those of the fullest one, by their centres.
int objects_in_input(const Spec& spec, const Dataset& set, const ImageRecord& image) {
  if (!spec.data.tiles.enabled) return objects_in_image(set, image);
  const auto [height, width] = *spec.data.image_size;
  const double halves = 2 * input_scale(spec, image);
  std::map<std::pair<int64_t, int64_t>, int> tiles;  // One starts at every half of a side.
  int most = 0;
  for (const Object& object : set.objects_of(image)) {
    if (object.crowd) continue;
    const auto x = static_cast<int64_t>((object.box.x + object.box.width / 2) * halves / width);
    const auto y = static_cast<int64_t>((object.box.y + object.box.height / 2) * halves / height);
    for (const int corner : {0, 1, 2, 3})
      most = std::max(most, ++tiles[{x - corner % 2, y - corner / 2}]);
  }
  return most;
}

struct Counts {
  double usual = 0;
  double most = 0;

  [[nodiscard]] bool strain(int limit) const { return most > limit || kRoom * usual > limit; }
};

Counts counts_of(const Dataset& set, const auto& count) {
  std::vector<double> counts;
  for (const ImageRecord& image : set.images) {
    if (image.object_count > 0) counts.push_back(count(image));
  }
  if (counts.empty()) return {};
  return {quantile(counts, kUsualQuantile), std::ranges::max(counts)};
}

Counts input_counts(const Spec& spec, const Dataset& set) {
  return counts_of(set,
                   [&](const ImageRecord& image) { return objects_in_input(spec, set, image); });
}

}  // namespace

void raise_object_limits(Spec& spec, const Dataset& set, const std::set<std::string>& fixed) {
  const auto raise = [&](const char* key, int& limit, double wanted, int step, int most) {
    if (fixed.contains(key) || wanted <= limit) return;
    limit =
        std::max(limit, static_cast<int>(std::min<double>(most, step * std::ceil(wanted / step))));
  };
  const Counts whole =
      counts_of(set, [&](const ImageRecord& image) { return objects_in_image(set, image); });
  if (int& counted = spec.evaluate.max_detections; whole.strain(counted))
    raise("evaluate.max_detections", counted, kRoom * whole.most, 50, INT32_MAX);

  ModelSpec& model = spec.model;
  const Counts input = input_counts(spec, set);
  if (!input.strain(std::min(object_limit(model).value, DetectionSpec().max_detections))) return;
  constexpr int kTopK = spec_detail::kMaxExportedTopK;
  DetectionSpec& detection = model.detection;
  RpnSpec& rpn = model.rpn;
  const auto [usual, most] = input;
  raise("model.detection.max_detections", detection.max_detections, kRoom * most, 50, kTopK);
  raise("model.detection.pre_nms_top_k", detection.pre_nms_top_k, kCandidates * most, 128, kTopK);
  raise("model.rpn.test_pre_nms_top_k", rpn.test_pre_nms_top_k, kCandidates * most, 100, kTopK);
  raise("model.rpn.test_post_nms_top_k", rpn.test_post_nms_top_k, kProposals * most, 100, kTopK);
  raise("model.rpn.train_pre_nms_top_k", rpn.train_pre_nms_top_k, kCandidates * usual, 100,
        kMostTrainCandidates);
  raise("model.rpn.train_post_nms_top_k", rpn.train_post_nms_top_k, kProposals * usual, 100,
        kMostTrainProposals);
  raise("model.rpn.anchors_per_image", rpn.anchors_per_image, usual / rpn.positive_fraction, 128,
        kMostSamples);
  raise("model.rois_per_image", model.rois_per_image, usual / model.box_head.foreground_fraction,
        128, kMostSamples);
}

void check_object_limits(const Spec& spec, const Dataset& set, bool scored, Faults& faults) {
  const ObjectLimit limit = object_limit(spec.model);
  const int counted = spec.evaluate.max_detections;
  const bool tiles = spec.data.tiles.enabled;
  for (const ImageRecord& image : set.images) {
    if (int64_t{image.object_count} <= std::min(limit.value, counted)) continue;
    const std::string& name = image.name.empty() ? image.id.text : image.name;
    if (const int objects = objects_in_input(spec, set, image); objects > limit.value) {
      const bool can_rise = objects <= spec_detail::kMaxExportedTopK;
      faults.warn("images with more objects than the model can find",
                  "{}: image {} has {} objects{}, but {} is {}; {}", set.name, name, objects,
                  tiles ? " in one tile" : "", limit.key, limit.value,
                  can_rise ? "raise it, or leave it out of the spec"
                  : tiles  ? "take a smaller data.image_size"
                           : "set data.tiles.enabled");
    }
    if (!scored) continue;
    std::map<int32_t, int> by_class;
    for (const Object& object : set.objects_of(image)) {
      if (object.crowd || ++by_class[object.category] <= counted) continue;
      faults.warn("images with more objects than are scored",
                  "{}: image {} has more objects of \"{}\" than evaluate.max_detections ({}), so "
                  "the rest count as missed",
                  set.name, name, set.classes[object.category].name, counted);
      break;
    }
  }
}

std::string describe_object_limits(const Spec& spec, const Dataset& set) {
  const ObjectLimit limit = object_limit(spec.model);
  return fmt::format(
      "the fullest {} holds {}, and {} is {}\n\n", spec.data.tiles.enabled ? "tile" : "image",
      count_of(std::llround(input_counts(spec, set).most), "object"), limit.key, limit.value);
}

}  // namespace maskwright
