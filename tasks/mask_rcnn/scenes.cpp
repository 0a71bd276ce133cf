#include <algorithm>

#include <maskwright/data/reading.h>
#include <maskwright/runtime/draw.h>
#include <maskwright/tasks/mask_rcnn/scenes.h>

namespace maskwright::report {
namespace {

// What follows a name in a caption stays on its right, also if the name runs from the right.
std::string caption_name(const Category& category) { return "\u2068" + category.name + "\u2069"; }

const char* fault_of(Outcome outcome) {
  switch (outcome) {
    case Outcome::kDuplicate:
      return ": duplicate";
    case Outcome::kMask:
      return ": wrong mask";
    case Outcome::kClass:
      return ": wrong class";
    case Outcome::kLocation:
      return ": wrong place";
    case Outcome::kBackground:
      return ": no such label";
    default:
      return "";
  }
}

}  // namespace

std::vector<Shape> object_shapes(const Dataset& dataset, const ImageRecord& record) {
  std::vector<Shape> shapes;
  for (const Object& object : dataset.objects_of(record)) {
    shapes.push_back(
        {.caption =
             caption_name(dataset.classes[object.category]) + (object.crowd ? " (crowd)" : ""),
         .outline = object.outline.kind == MaskKind::kNone ? Html{} : trace(dataset.rle_of(object)),
         .box = object.box,
         .boxed = true});
    if (dataset.classes.size() > 1) shapes.back().color = class_color(object.category);
  }
  return shapes;
}

std::vector<Judged> judged_in(int32_t image, const Detections& detections,
                              const Matching& matching) {
  std::vector<Judged> judged;
  for (const Detection& one : detections) {
    if (one.image == image)
      judged.push_back({&one, {one.score, image, one.category, -1, Outcome::kIgnored}});
  }
  std::ranges::stable_sort(judged, std::greater(),
                           [](const Judged& one) { return one.verdict.score; });
  // The verdicts are in this order too, but lack the detections that lie in crowds.
  auto next = judged.begin();
  for (const Verdict& verdict : matching.verdicts) {
    if (verdict.image != image) continue;
    next = std::find_if(next, judged.end(), [&](const Judged& one) {
      return one.verdict.score == verdict.score && one.verdict.category == verdict.category;
    });
    if (next == judged.end()) break;
    (next++)->verdict = verdict;
  }
  return judged;
}

Scene detection_scene(const Dataset& dataset, int32_t image, const std::vector<Judged>& judged,
                      double threshold) {
  const ImageRecord& record = dataset.images[image];
  Scene scene{record.name, "", read_picture(record), object_shapes(dataset, record), true};
  std::vector<bool> found(record.object_count);
  int64_t wrong = 0;
  for (const auto& [detection, verdict] : judged) {
    if (verdict.score < threshold) break;
    if (verdict.outcome == Outcome::kCorrect) found[verdict.object - record.first_object] = true;
    const std::string_view fault = fault_of(verdict.outcome);
    wrong += fault.empty() ? 0 : 1;
    scene.shapes.push_back(
        {Layer::kPrediction, fault.empty() ? Mark::kPlain : Mark::kWrong,
         fmt::format("{} {:.0f}%{}", caption_name(dataset.classes[verdict.category]),
                     100 * verdict.score, fault),
         detection->mask.empty() ? Html{} : trace(rle_of(*detection, record.size())),
         detection->box});
  }
  int64_t missed = 0;
  for (size_t i = 0; i < found.size(); ++i) {
    Shape& label = scene.shapes[i];
    label.color.reset();  // Here colours tell right from wrong.
    label.boxed = false;
    if (found[i] || dataset.objects_of(record)[i].crowd) continue;
    label.mark = Mark::kMissed;
    label.caption += ": missed";
    ++missed;
  }
  scene.note = fmt::format("{} missed · {}", counted(missed, "object", "objects"),
                           counted(wrong, "wrong detection", "wrong detections"));
  return scene;
}

}  // namespace maskwright::report
