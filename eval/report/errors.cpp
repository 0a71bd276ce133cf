#include <algorithm>
#include <map>
#include <optional>

#include <maskwright/core/threads.h>
#include <maskwright/data/ids.h>
#include <maskwright/data/masks/overlap.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/eval/report/errors.h>
#include <maskwright/eval/score.h>

namespace maskwright::report {
namespace {

constexpr double kMatchIou = 0.5;
constexpr double kNearIou = 0.1;

// The object that overlaps most, of those that reach `iou`. The later of equals wins, as in COCO.
struct Best {
  double iou = kMatchIou;
  int32_t object = -1;

  void offer(double overlap, int32_t candidate) {
    if (overlap >= iou) *this = {overlap, candidate};
  }
};

class ImageMatcher {
 public:
  ImageMatcher(const Dataset& dataset, const ImageRecord& image, bool by_mask)
      : image_(image),
        objects_(dataset.objects_of(image)),
        taken_(objects_.size()),
        by_mask_(by_mask) {
    for (const Object& object : by_mask ? objects_ : std::span<const Object>()) {
      masks_.push_back(dataset.rle_of(object));
      extents_.push_back(runs_box(masks_.back().counts, image.height));
    }
  }

  // Call it with the best detection first.
  Verdict judge(const Detection& found) {
    mask_.reset();
    Best free, crowd, taken, own_box, other_box, near{kNearIou};
    for (int32_t i = 0; i < std::ssize(objects_); ++i) {
      const Object& object = objects_[i];
      const double boxes = box_iou(found.box, object.box, object.crowd);
      if (object.category != found.category) {
        if (!object.crowd) other_box.offer(boxes, i);
        continue;
      }
      (object.crowd ? crowd
       : taken_[i]  ? taken
                    : free)
          .offer(by_mask_ ? mask_overlap(found, i) : boxes, i);
      if (object.crowd) continue;
      own_box.offer(boxes, i);
      near.offer(boxes, i);
    }
    if (free.object >= 0) taken_[free.object] = true;
    Verdict verdict{found.score, found.image, found.category};
    for (const auto& [best, outcome] : {std::pair{free, Outcome::kCorrect},
                                        {crowd, Outcome::kIgnored},
                                        {taken, Outcome::kDuplicate},
                                        {own_box, Outcome::kMask},
                                        {other_box, Outcome::kClass},
                                        {near, Outcome::kLocation}}) {
      if (best.object < 0) continue;
      verdict.object = static_cast<int32_t>(image_.first_object) + best.object;
      verdict.outcome = outcome;
      break;
    }
    return verdict;
  }

 private:
  double mask_overlap(const Detection& found, int32_t i) {
    if (!mask_) {
      mask_ = rle_of(found, image_.size());
      extent_ = runs_box(mask_->counts, image_.height);
    }
    if (box_iou(extent_, extents_[i]) == 0) return 0;
    return mask_iou(mask_->counts, masks_[i].counts, objects_[i].crowd);
  }

  const ImageRecord& image_;
  std::span<const Object> objects_;
  std::vector<bool> taken_;
  bool by_mask_;
  std::vector<Rle> masks_;
  std::vector<Box> extents_;
  std::optional<Rle> mask_;  // Of the detection being judged, once it is needed.
  Box extent_;
};

// hits: whether each detection is correct, best first. With nothing left to find, all is found.
double average_precision(const std::vector<bool>& hits, int64_t objects) {
  if (objects == 0) return 1;
  std::vector<double> precision;  // At each hit.
  for (size_t i = 0; i < hits.size(); ++i) {
    if (hits[i])
      precision.push_back(static_cast<double>(precision.size() + 1) / static_cast<double>(i + 1));
  }
  double sum = 0;
  double best = 0;
  size_t found = precision.size();
  for (int step = kRecallSteps - 1; step >= 0; --step) {
    for (; found > 0 && static_cast<double>(found) / static_cast<double>(objects) >= step * 0.01;
         --found) {
      best = std::max(best, precision[found - 1]);
    }
    sum += best;
  }
  return sum / kRecallSteps;
}

bool aims_at_object(Outcome outcome) {
  return outcome == Outcome::kMask || outcome == Outcome::kClass || outcome == Outcome::kLocation;
}

struct ObjectStates {
  std::vector<bool> found;  // For each of Dataset::objects.
  std::vector<bool> missed;
};

ObjectStates object_states(const Matching& matching, const Dataset& dataset) {
  ObjectStates states{std::vector<bool>(dataset.objects.size()),
                      std::vector<bool>(dataset.objects.size())};
  for (const int32_t object : matching.objects) states.missed[object] = true;
  for (const Verdict& verdict : matching.verdicts) {
    if (verdict.object >= 0) states.missed[verdict.object] = false;
    if (verdict.outcome == Outcome::kCorrect) states.found[verdict.object] = true;
  }
  return states;
}

// Of the `mended` errors that aim at an object not yet found, the best becomes correct. The others
// go away, and so do missed objects.
double mean_ap(const Matching& matching, const Dataset& dataset, ObjectStates states,
               std::optional<Outcome> mended) {
  std::vector<std::vector<bool>> hits(dataset.classes.size());
  for (const Verdict& verdict : matching.verdicts) {
    if (verdict.outcome != mended) {
      hits[verdict.category].push_back(verdict.outcome == Outcome::kCorrect);
    } else if (aims_at_object(verdict.outcome) && !states.found[verdict.object]) {
      states.found[verdict.object] = true;
      hits[dataset.objects[verdict.object].category].push_back(true);
    }
  }
  std::map<int32_t, int64_t> objects;
  for (const int32_t object : matching.objects) {
    objects[dataset.objects[object].category] +=
        mended == Outcome::kMissed && states.missed[object] ? 0 : 1;
  }
  double sum = 0;
  for (const auto& [category, count] : objects) sum += average_precision(hits[category], count);
  return objects.empty() ? 0 : sum / static_cast<double>(objects.size());
}

}  // namespace

Matching match(const Dataset& dataset, const Detections& detections, size_t images, bool by_mask) {
  std::vector<std::vector<const Detection*>> found(images);
  for (const Detection& detection : detections) found.at(detection.image).push_back(&detection);
  std::vector<std::vector<Verdict>> verdicts(images);
  parallel_for(images, [&](size_t i) {
    if (found[i].empty()) return;
    std::ranges::stable_sort(found[i], std::greater(), &Detection::score);
    ImageMatcher matcher(dataset, dataset.images[i], by_mask);
    for (const Detection* detection : found[i]) {
      Verdict verdict = matcher.judge(*detection);
      verdict.detection = detection - detections.data();
      if (verdict.outcome != Outcome::kIgnored) verdicts[i].push_back(verdict);
    }
  });

  Matching matching;
  for (const auto& part : verdicts)
    matching.verdicts.insert(matching.verdicts.end(), part.begin(), part.end());
  // COCO ranks equal scores by their images' ids.
  std::ranges::stable_sort(matching.verdicts, [&](const Verdict& a, const Verdict& b) {
    if (a.score != b.score) return a.score > b.score;
    return a.image != b.image && id_less(dataset.images[a.image].id, dataset.images[b.image].id);
  });
  for (int32_t i = 0; i < std::ssize(dataset.objects); ++i) {
    const Object& object = dataset.objects[i];
    if (!object.crowd && static_cast<size_t>(object.image) < images) matching.objects.push_back(i);
  }
  return matching;
}

ErrorCosts error_costs(const Matching& matching, const Dataset& dataset) {
  const ObjectStates states = object_states(matching, dataset);
  ErrorCosts costs{.ap50 = mean_ap(matching, dataset, states, std::nullopt),
                   .missed = std::count(states.missed.begin(), states.missed.end(), true)};
  for (size_t kind = 0; kind < kErrorKinds; ++kind) {
    costs.gains[kind] = mean_ap(matching, dataset, states, static_cast<Outcome>(kind)) - costs.ap50;
  }
  return costs;
}

}  // namespace maskwright::report
