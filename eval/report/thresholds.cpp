#include <algorithm>

#include <maskwright/eval/report/thresholds.h>

namespace maskwright::report {
namespace {

double ratio(int64_t part, int64_t whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : -1;
}

// verdicts: best first.
std::vector<OperatingPoint> sweep(const std::vector<Verdict>& verdicts, int64_t objects) {
  std::vector<OperatingPoint> points(kThresholdSteps + 1);
  OperatingPoint point{.objects = objects};
  for (int step = kThresholdSteps; step >= 0; --step) {
    point.threshold = static_cast<double>(step) / kThresholdSteps;
    for (; point.kept < std::ssize(verdicts) && verdicts[point.kept].score >= point.threshold;
         ++point.kept) {
      point.correct += verdicts[point.kept].outcome == Outcome::kCorrect ? 1 : 0;
    }
    points[step] = point;
  }
  return points;
}

// The middle of the gap between two scores leaves the most room for new images.
OperatingPoint best_of(const std::vector<OperatingPoint>& points) {
  const auto first = std::ranges::max_element(points, {}, &OperatingPoint::f1);
  const auto end = std::find_if(
      first, points.end(), [&](const OperatingPoint& point) { return point.kept != first->kept; });
  return first[(end - first - 1) / 2];
}

}  // namespace

double OperatingPoint::precision() const { return ratio(correct, kept); }
double OperatingPoint::recall() const { return ratio(correct, objects); }
double OperatingPoint::f1() const { return objects > 0 ? ratio(2 * correct, kept + objects) : -1; }

Thresholds choose_thresholds(const Matching& matching, const Dataset& dataset) {
  std::vector<std::vector<Verdict>> verdicts(dataset.classes.size());
  std::vector<int64_t> objects(dataset.classes.size());
  for (const Verdict& verdict : matching.verdicts) verdicts[verdict.category].push_back(verdict);
  for (const int32_t object : matching.objects) ++objects[dataset.objects[object].category];

  Thresholds thresholds{.sweep = sweep(matching.verdicts, std::ssize(matching.objects))};
  thresholds.best = best_of(thresholds.sweep);
  for (size_t k = 0; k < verdicts.size(); ++k) {
    thresholds.best_by_class.push_back(best_of(sweep(verdicts[k], objects[k])));
  }
  return thresholds;
}

Mistakes mistakes_at(double threshold, const Matching& matching, const Dataset& dataset) {
  const int nothing = static_cast<int>(dataset.classes.size());
  const std::span kept(matching.verdicts.begin(),
                       std::ranges::partition_point(matching.verdicts, [&](const Verdict& verdict) {
                         return verdict.score >= threshold;
                       }));
  Mistakes mistakes;
  std::vector<bool> found(dataset.objects.size());
  for (const Verdict& verdict : kept) {
    if (verdict.outcome != Outcome::kCorrect) continue;
    found[verdict.object] = true;
    ++mistakes.confusion[{verdict.category, verdict.category}];
  }
  std::map<int32_t, ImageMistakes> images;
  std::vector<bool> counted = found;  // As found, or as taken for another class.
  for (const Verdict& verdict : kept) {
    if (verdict.outcome == Outcome::kCorrect) continue;
    ++mistakes.detections[static_cast<size_t>(verdict.outcome)];
    ++images[verdict.image].wrong;
    const bool confused = verdict.outcome == Outcome::kClass;
    if (confused) counted[verdict.object] = true;
    ++mistakes.confusion[{confused ? dataset.objects[verdict.object].category : nothing,
                          verdict.category}];
  }
  for (const int32_t index : matching.objects) {
    const Object& object = dataset.objects[index];
    if (!found[index]) ++images[object.image].missed;
    if (!counted[index]) ++mistakes.confusion[{object.category, nothing}];
  }
  for (const auto& [image, counts] : images)
    mistakes.images.push_back({image, counts.missed, counts.wrong});
  std::ranges::stable_sort(mistakes.images, std::greater(),
                           [](const ImageMistakes& image) { return image.missed + image.wrong; });
  return mistakes;
}

}  // namespace maskwright::report
