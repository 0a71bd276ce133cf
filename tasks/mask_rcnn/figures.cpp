#include <maskwright/eval/evaluation.h>

namespace maskwright {

namespace {

constexpr size_t kClassFigures[] = {0, 1, 2, 8};  // AP, AP50, AP75, ARmax100.

}  // namespace

Evaluation summarize(CocoScores scores, const Classes& classes) {
  Evaluation evaluation;
  for (size_t k = 0; k < classes.size(); ++k) {
    evaluation.per_class.push_back({classes[k], scores.boxes.classes[k].objects, {}});
  }
  const auto add = [&](const ApScores& kind, const std::string& prefix) {
    for (size_t i = 0; i < kApNames.size(); ++i) {
      evaluation.figures.emplace_back(prefix + kApNames[i], kind.figures[i]);
    }
    for (size_t k = 0; k < classes.size(); ++k) {
      for (const size_t i : kClassFigures) {
        evaluation.per_class[k].figures.emplace_back(prefix + kApNames[i],
                                                     kind.classes[k].figures[i]);
      }
    }
  };
  add(scores.boxes, "");
  if (scores.masks) add(*scores.masks, "mask_");
  if (scores.boundaries) add(*scores.boundaries, "boundary_");
  evaluation.scores = std::move(scores);
  return evaluation;
}

}  // namespace maskwright
