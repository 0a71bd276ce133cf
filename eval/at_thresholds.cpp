#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include <maskwright/core/text.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/eval/at_thresholds.h>
#include <maskwright/eval/report/thresholds.h>
#include <maskwright/eval/text_table.h>

namespace maskwright {
namespace {

using report::Outcome;

// With fewer objects, the best threshold says more about those objects than about the model.
constexpr int64_t kLeastInAll = 10;
constexpr int64_t kLeastInClass = 30;

report::Matching matching_of(const Evaluation& evaluation, const Dataset& dataset) {
  return report::match(dataset, evaluation.detections, evaluation.images,
                       evaluation.scores.masks.has_value());
}

double ratio(double part, double whole) { return whole > 0 ? part / whole : NAN; }

struct Sums {
  int64_t objects = 0, found = 0, correct = 0;
  double true_area = 0, found_area = 0, area_errors = 0;
  std::map<int32_t, int64_t> surplus;  // By image.

  [[nodiscard]] CountFigures figures(int64_t images, const report::OperatingPoint& best) const {
    double miscounted = 0;
    for (const auto& [image, count] : surplus) miscounted += std::abs(static_cast<double>(count));
    const auto right = static_cast<double>(correct);
    return {.best = best.correct > 0 ? best.threshold : NAN,
            .objects = objects,
            .found = found,
            .precision = ratio(right, static_cast<double>(found)),
            .recall = ratio(right, static_cast<double>(objects)),
            .count_error = ratio(miscounted, static_cast<double>(images)),
            .area_error = ratio(area_errors, right),
            .total_area = ratio(found_area, true_area) - 1};
  }
};

/// For each class, and last for all.
std::vector<Sums> sums_at(std::span<const double> thresholds, const report::Matching& matching,
                          const Evaluation& evaluation, const Dataset& dataset) {
  const bool masks = evaluation.scores.masks.has_value();
  std::vector<Sums> sums(dataset.classes.size() + 1);
  std::vector<double> true_areas(dataset.objects.size());
  for (const int32_t index : matching.objects) {
    const Object& object = dataset.objects[index];
    true_areas[index] = masks && object.outline.kind != MaskKind::kNone
                            ? static_cast<double>(runs_area(dataset.rle_of(object).counts))
                            : object.box.width * object.box.height;
    for (Sums* sum : {&sums[object.category], &sums.back()}) {
      ++sum->objects;
      --sum->surplus[object.image];
      sum->true_area += true_areas[index];
    }
  }
  for (const report::Verdict& verdict : matching.verdicts) {
    if (verdict.score < thresholds[verdict.category]) continue;
    const Detection& one = evaluation.detections[verdict.detection];
    const cv::Size size = dataset.images[one.image].size();
    const double area = masks ? static_cast<double>(runs_area(rle_of(one, size).counts))
                              : one.box.width * one.box.height;
    for (Sums* sum : {&sums[one.category], &sums.back()}) {
      ++sum->found;
      ++sum->surplus[one.image];
      sum->found_area += area;
      if (verdict.outcome != Outcome::kCorrect) continue;
      ++sum->correct;
      sum->area_errors += std::abs(area / true_areas[verdict.object] - 1);
    }
  }
  return sums;
}

}  // namespace

std::vector<double> thresholds_to_keep(const Evaluation& evaluation, const Dataset& dataset) {
  if (evaluation.detections.empty()) return {};
  const report::Thresholds chosen =
      report::choose_thresholds(matching_of(evaluation, dataset), dataset);
  if (chosen.best.objects < kLeastInAll || chosen.best.correct == 0) return {};
  std::vector<double> thresholds;
  for (const report::OperatingPoint& own : chosen.best_by_class) {
    const bool enough = own.objects >= kLeastInClass && own.correct >= kLeastInAll;
    thresholds.push_back(enough ? own.threshold : chosen.best.threshold);
  }
  return thresholds;
}

std::vector<CountFigures> figures_at(std::span<const double> thresholds,
                                     const Evaluation& evaluation, const Dataset& dataset) {
  if (thresholds.empty() || thresholds.size() != dataset.classes.size())
    throw std::invalid_argument("figures_at: wanted one threshold for each class");
  const report::Matching matching = matching_of(evaluation, dataset);
  const report::Thresholds chosen = report::choose_thresholds(matching, dataset);
  const std::vector<Sums> sums = sums_at(thresholds, matching, evaluation, dataset);
  std::vector<CountFigures> rows;
  for (size_t k = 0; k < thresholds.size(); ++k) {
    if (sums[k].objects == 0 && sums[k].found == 0) continue;
    CountFigures& row =
        rows.emplace_back(sums[k].figures(evaluation.images, chosen.best_by_class[k]));
    row.name = dataset.classes[k].name;
    row.threshold = thresholds[k];
  }
  CountFigures& all = rows.emplace_back(sums.back().figures(evaluation.images, chosen.best));
  const auto [lowest, highest] = std::ranges::minmax(thresholds);
  all.name = "all";
  all.threshold = lowest == highest ? lowest : NAN;
  return rows;
}

std::string format_table(const std::vector<CountFigures>& figures) {
  const auto cell = [](fmt::format_string<double&> format, double value) {
    return std::isnan(value) ? "-" : fmt::format(format, value);
  };
  TextTable rows{{"class", "threshold", "best here", "objects", "found", "precision", "recall",
                  "count error", "area error", "total area"}};
  for (const CountFigures& one : figures) {
    rows.push_back({printable(one.name), cell("{:.3f}", one.threshold), cell("{:.3f}", one.best),
                    std::to_string(one.objects), std::to_string(one.found),
                    cell("{:.1f}", 100 * one.precision), cell("{:.1f}", 100 * one.recall),
                    cell("{:.2f}", one.count_error), cell("{:.1f}%", 100 * one.area_error),
                    cell("{:+.1f}%", 100 * one.total_area)});
  }
  if (figures.size() == 2) rows.pop_back();  // One class is all of them.
  return align(rows);
}

}  // namespace maskwright
