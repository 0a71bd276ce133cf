#include <algorithm>
#include <tuple>

#include <maskwright/data/masks/boundary.h>
#include <maskwright/data/masks/overlap.h>
#include <maskwright/data/outline.h>
#include <maskwright/eval/measure.h>

namespace maskwright {
namespace {

/// The very doubles of NumPy's linspace, since an IoU often lies exactly on a step.
constexpr auto kIouThresholds = [] {
  std::array<double, kIouSteps> steps{};
  for (int i = 0; i < kIouSteps; ++i) steps[i] = i * ((0.95 - 0.5) / (kIouSteps - 1)) + 0.5;
  steps.back() = 0.95;
  return steps;
}();

struct Candidate {
  double iou = 0;
  uint32_t object = 0;
  Compared compared = Compared::kBoxes;
};

uint32_t append_overlaps(std::vector<Candidate>& candidates, std::vector<Overlap>& overlaps) {
  if (candidates.empty()) return kNoOverlaps;
  // Of two objects with one IoU, pycocotools takes the later.
  std::ranges::sort(candidates, [](const Candidate& a, const Candidate& b) {
    return std::tie(a.iou, a.object) > std::tie(b.iou, b.object);
  });
  const auto start = static_cast<uint32_t>(overlaps.size());
  for (const Candidate& candidate : candidates) {
    const auto steps =
        std::ranges::count_if(kIouThresholds, [&](double step) { return candidate.iou >= step; });
    overlaps.push_back({candidate.object, static_cast<uint8_t>(steps), candidate.compared});
  }
  overlaps.emplace_back();
  return start;
}

/// Those of the detection's image and class. Valid until this thread's next call.
std::span<const uint32_t> objects_of_class(const Dataset& truth, const Detection& detection) {
  thread_local std::vector<uint32_t> found;
  const ImageRecord& image = truth.images[detection.image];
  if (found.size() < image.object_count) found.resize(image.object_count);
  uint32_t* next = found.data();
  // Without a branch, since classes come in no order that a processor could foresee.
  for (uint32_t i = image.first_object, end = i + image.object_count; i < end; ++i) {
    *next = i;
    next += truth.objects[i].category == detection.category ? 1 : 0;
  }
  return {found.data(), next};
}

}  // namespace

uint8_t sizes_of(double area) {
  constexpr double kSmall = 32 * 32;
  constexpr double kMedium = 96 * 96;
  constexpr double kLarge = 1e10;
  if (area < 0 || area > kLarge) return 0;
  // An area on a border lies in both ranges.
  return 1 | (area <= kSmall ? 2 : 0) | (area >= kSmall && area <= kMedium ? 4 : 0) |
         (area >= kMedium ? 8 : 0);
}

uint8_t sizes_of(const Object& object, bool of_masks) {
  const bool counts = !object.crowd && !(of_masks && object.outline.kind == MaskKind::kNone);
  return counts ? sizes_of(object.area) : 0;
}

Measurer::Measurer(const Dataset& truth, const ScoreOptions& options)
    : truth_(truth), options_(options), masks_(options.masks ? truth.objects.size() : 0) {}

Measurer::Extent Measurer::extent_of(const MaskView& mask) {
  const uint64_t after = mask.runs.size() % 2 == 1 ? mask.runs.back() : 0;
  return {runs_area(mask.runs), mask.runs.front(), mask.size.area() - after};
}

/// The IoU; or 0, where it is plainly below the first step.
double Measurer::mask_overlap(const MaskView& mask, const Extent& extent, uint32_t object) const {
  TruthMask& truth = masks_[object];
  const bool crowd = truth_.objects[object].crowd;
  std::call_once(truth.made, [&] {
    Rle rle = outline_to_rle(truth_.objects[object].outline, truth_.outlines, mask.size.height,
                             mask.size.width);
    truth.extent = extent_of({rle.counts, {rle.width, rle.height}});
    truth.runs = std::move(rle.counts);
  });
  if (extent.end <= truth.extent.first || truth.extent.end <= extent.first) return 0;
  if (2 * truth.extent.area < extent.area) return 0;
  if (!crowd && 2 * extent.area < truth.extent.area) return 0;
  // With fewer shared pixels, the IoU is below a half.
  const uint64_t needed = crowd ? extent.area / 2 : (extent.area + truth.extent.area) / 3;
  const uint64_t shared =
      shared_area(mask.runs, truth.runs, static_cast<int64_t>(extent.area - needed));
  if (shared == 0) return 0;
  const uint64_t either = extent.area + (crowd ? 0 : truth.extent.area - shared);
  return static_cast<double>(shared) / static_cast<double>(either);
}

double Measurer::boundary_overlap(const Rle& boundary, uint32_t object) const {
  TruthMask& truth = masks_[object];
  std::call_once(truth.outlined, [&] {
    truth.boundary = boundary_of({boundary.height, boundary.width, truth.runs}).counts;
  });
  const uint64_t shared = shared_area(boundary.counts, truth.boundary);
  return static_cast<double>(shared) /
         static_cast<double>(runs_area(boundary.counts) + runs_area(truth.boundary) - shared);
}

void Measurer::add(const Detection& detection, const MaskView& mask, Measurements& into) const {
  thread_local std::vector<Candidate> candidates;
  candidates.clear();
  const auto consider = [](double iou, uint32_t object, Compared compared) {
    if (iou >= kIouThresholds.front()) candidates.push_back({iou, object, compared});
  };
  std::optional<Rle> boundary;
  std::optional<Extent> extent;
  for (const uint32_t i : objects_of_class(truth_, detection)) {
    const Object& object = truth_.objects[i];
    const double of_boxes = box_iou(detection.box, object.box, object.crowd);
    consider(of_boxes, i, Compared::kBoxes);
    if (!options_.masks || mask.runs.empty()) continue;
    const bool has_mask = object.outline.kind != MaskKind::kNone;
    if (has_mask && !extent) extent = extent_of(mask);
    // To find an object that has no mask is no mistake.
    double iou = has_mask ? mask_overlap(mask, *extent, i) : of_boxes;
    consider(iou, i, Compared::kMasks);
    if (!options_.boundaries || iou < kIouThresholds.front()) continue;
    if (has_mask && !object.crowd) {
      if (!boundary)
        boundary =
            boundary_of({mask.size.height, mask.size.width, {mask.runs.begin(), mask.runs.end()}});
      iou = std::min(iou, boundary_overlap(*boundary, i));
    }
    consider(iou, i, Compared::kBoundaries);
  }
  into.detections.emplace_back() = {detection.score, detection.image, detection.category,
                                    append_overlaps(candidates, into.overlaps),
                                    sizes_of(detection.area)};
}

void Measurer::add(const Detection& detection, Measurements& into) const {
  if (!options_.masks || detection.mask.empty()) return add(detection, {}, into);
  const cv::Size size = truth_.images[detection.image].size();
  add(detection, {rle_of(detection, size).counts, size}, into);
}

}  // namespace maskwright
