#include <algorithm>
#include <numeric>

#include <maskwright/eval/report/thresholds.h>
#include <maskwright/tasks/mask_rcnn/doubts.h>
#include <maskwright/tasks/mask_rcnn/page.h>
#include <maskwright/tasks/mask_rcnn/scenes.h>

namespace maskwright::report {
namespace {

// Places in ApFigures, and in the IoU steps.
constexpr size_t kAp = 0, kAp50 = 1, kAp75 = 2, kApSmall = 3, kApMedium = 4, kApLarge = 5;
constexpr size_t kIou50 = 0, kIou75 = 5;
constexpr double kNotableGain = 0.01;

struct ErrorText {
  const char* name;
  const char* meaning;
  const char* cure;
};

// By Outcome.
constexpr std::array<ErrorText, kErrorKinds> kErrorTexts{{
    {"Duplicate", "A second detection of one object",
     "Lower <code>model.detection.nms_iou</code>, or train longer."},
    {"Mask", "The box fits, the mask does not",
     "Check the outlines in the labels. Thin shapes need a higher "
     "<code>model.mask_resolution</code>."},
    {"Class", "The box fits, the class is wrong",
     "See which classes are confused below, check their labels, and add examples of them."},
    {"Location", "The right class, but the box is off",
     "Train longer or with a larger <code>data.image_size</code>, and check that the labels are "
     "tight."},
    {"Background", "No such object is there",
     "Look for unlabelled objects in the worst images, and add images of what fools the model."},
    {"Missed", "No detection comes near, at any score",
     "Add examples like them. <code>maskwright check</code> shows whether they suit the anchors."},
}};

// Masks decide what is correct wherever the model has them.
struct Analysis {
  const Dataset& dataset;
  const CocoScores& scores;
  const ApScores& main;
  std::string kind;  // "mask" or "box".
  ErrorCosts costs;
  Thresholds thresholds;
  Mistakes mistakes;
};

std::string threshold_text(const OperatingPoint& point) {
  return point.correct > 0 ? fmt::format("{:.3f}", point.threshold) : "–";
}

Html tiles(const Analysis& analysis) {
  const auto ap_tile = [](const char* label, const ApFigures& figures) {
    return tile(label, points(figures[kAp]),
                fmt::format("AP50 {} · AP75 {}", points(figures[kAp50]), points(figures[kAp75])));
  };
  const CocoScores& scores = analysis.scores;
  const OperatingPoint& best = analysis.thresholds.best;
  return (scores.masks ? ap_tile("Mask AP", scores.masks->figures) : Html{}) +
         ap_tile("Box AP", scores.boxes.figures) +
         tile("Best F1", points(best.f1()),
              fmt::format("precision {} · recall {}", points(best.precision()),
                          points(best.recall()))) +
         tile("Score threshold", threshold_text(best), "gives that F1");
}

void add_errors(Page& page, const Analysis& analysis) {
  const auto& gains = analysis.costs.gains;
  std::vector<size_t> kinds(kErrorKinds);
  std::iota(kinds.begin(), kinds.end(), 0);
  if (!analysis.scores.masks) std::erase(kinds, static_cast<size_t>(Outcome::kMask));
  std::ranges::stable_sort(kinds, std::greater(), [&](size_t kind) { return gains[kind]; });
  std::vector<std::vector<Html>> rows;
  for (const size_t kind : kinds) {
    const ErrorText& words = kErrorTexts[kind];
    const double gain = std::max(gains[kind], 0.0);
    const bool missed = static_cast<Outcome>(kind) == Outcome::kMissed;
    if (rows.size() < 2 && gain >= kNotableGain) {
      page.findings.push_back(html("<b>{} errors cost {} points</b> of {} AP50. {}", words.name,
                                   points(gain), analysis.kind, Html{words.cure}));
    }
    rows.push_back(
        {html("<b>{}</b><small>{}</small>", words.name, words.meaning),
         meter(gain / gains[kinds.front()], points(gain)),
         text(grouped(missed ? analysis.costs.missed : analysis.mistakes.detections[kind]))});
  }
  std::vector<std::vector<Html>> figures;
  const std::array<const char*, 6> labels{"AP",
                                          "AP at IoU 0.5",
                                          "AP at IoU 0.75",
                                          "AP, small objects",
                                          "AP, medium objects",
                                          "AP, large objects"};
  const auto add_figure = [&](const char* label, size_t place) {
    figures.push_back({text(label), text(points(analysis.scores.boxes.figures[place]))});
    if (analysis.scores.masks) figures.back().push_back(text(points(analysis.main.figures[place])));
  };
  for (size_t place = 0; place < labels.size(); ++place) add_figure(labels[place], place);
  constexpr size_t kRecall = 8;
  add_figure("Average recall", kRecall);
  std::vector<std::string> heads{"", "Boxes"};
  if (analysis.scores.masks) heads.emplace_back("Masks");

  page.sections += section(
      "What the errors cost",
      fmt::format(
          "The points that {} AP50, now {}, would gain if one kind of error alone were mended. "
          "Wrong detections are counted at the score threshold.",
          analysis.kind, points(analysis.costs.ap50)),
      grid(card("", table({"Error", "AP50 to gain", "Cases"}, rows)) +
           card("COCO figures", table(heads, figures))));
}

// The mean over `classes` that have objects, up to the highest recall that any reaches.
std::vector<Point> precision_curve(std::span<const ClassAp> classes, size_t iou, int stride = 1) {
  const auto scored =
      std::ranges::count_if(classes, [](const ClassAp& c) { return c.objects > 0; });
  std::vector<Point> curve;
  for (int step = 0; step < kRecallSteps && scored > 0; step += stride) {
    double sum = 0;
    for (const ClassAp& one : classes) sum += one.objects > 0 ? one.precision[iou][step] : 0;
    curve.push_back({step * 0.01, sum / static_cast<double>(scored)});
    if (sum == 0) break;
  }
  return curve;
}

void add_curves(Page& page, const Analysis& analysis) {
  std::vector<Series> curves;
  const auto add = [&](const std::string& name, const ApScores& scores) {
    curves.push_back({name + ", IoU 0.5", precision_curve(scores.classes, kIou50)});
    curves.push_back({name + ", IoU 0.75", precision_curve(scores.classes, kIou75)});
  };
  if (analysis.scores.masks) add("masks", *analysis.scores.masks);
  add("boxes", analysis.scores.boxes);

  std::vector<Series> sweep{{"F1"}, {"precision"}, {"recall"}};
  for (int step = 0; step <= kThresholdSteps; step += 5) {
    const OperatingPoint& point = analysis.thresholds.sweep[step];
    if (point.kept == 0) break;
    sweep[0].points.push_back({point.threshold, point.f1()});
    sweep[1].points.push_back({point.threshold, point.precision()});
    sweep[2].points.push_back({point.threshold, point.recall()});
  }
  const OperatingPoint& best = analysis.thresholds.best;
  if (best.correct > 0) sweep.push_back({"best F1", {{best.threshold, best.f1()}}});
  page.sections += section(
      "Precision and recall",
      fmt::format(
          "Precision is the share of detections that are correct, recall the share of objects "
          "that are found. For thresholds, correct means the right class and a {} IoU of 0.5.",
          analysis.kind),
      grid(card("Precision, mean over the classes", line_chart(curves, {"recall", 1, 1})) +
           card("One threshold for all classes", line_chart(sweep, {"score threshold", 1, 1}))));
}

void add_classes(Page& page, const Analysis& analysis) {
  const std::vector<ClassAp>& scores = analysis.main.classes;
  std::vector<size_t> order;
  for (size_t k = 0; k < scores.size(); ++k) {
    if (scores[k].objects > 0) order.push_back(k);
  }
  std::ranges::stable_sort(order, {}, [&](size_t k) { return scores[k].figures[kAp]; });
  std::vector<std::vector<Html>> rows;
  for (const size_t k : order) {
    const OperatingPoint& best = analysis.thresholds.best_by_class[k];
    const double ap = scores[k].figures[kAp];
    const double other = analysis.scores.masks ? analysis.scores.boxes.classes[k].figures[kAp]
                                               : scores[k].figures[kAp50];
    rows.push_back({text(analysis.dataset.classes[k].name), meter(ap, points(ap)),
                    text(points(other)), text(grouped(scores[k].objects)),
                    html("<b>{}</b>", threshold_text(best)), text(points(best.precision())),
                    text(points(best.recall())), text(points(best.f1())),
                    sparkline(precision_curve({&scores[k], 1}, kIou50, 4))});
  }
  const bool masks = analysis.scores.masks.has_value();
  std::string lead = "The weakest first, each with the score threshold that gives its best F1.";
  if (order.size() < scores.size()) {
    lead += fmt::format(" Left out: {} without objects here.",
                        counted(std::ssize(scores) - std::ssize(order), "class", "classes"));
  }
  page.sections += section(
      "Classes", lead,
      card("", table({"Class", masks ? "Mask AP" : "AP", masks ? "Box AP" : "AP50", "Objects",
                      "Threshold", "Precision", "Recall", "F1", "Precision by recall"},
                     rows)));

  const ClassAp& weakest = scores[order.front()];
  if (weakest.figures[kAp] < 0.75 * analysis.main.figures[kAp]) {
    page.findings.push_back(html("<b>The weakest class is {}</b>, with a {} AP of {} on {}.",
                                 analysis.dataset.classes[order.front()].name, analysis.kind,
                                 points(weakest.figures[kAp]),
                                 counted(weakest.objects, "object", "objects")));
  }
}

void add_size_finding(Page& page, const ApFigures& figures) {
  const double larger = std::max(figures[kApMedium], figures[kApLarge]);
  if (figures[kApSmall] < 0 || figures[kApSmall] >= 0.5 * larger) return;
  page.findings.push_back(
      html("<b>Small objects lag behind</b>, with an AP of {} against {}. Raise "
           "<code>data.image_size</code>, or for large images set <code>data.tiles.enabled</code>.",
           points(figures[kApSmall]), points(larger)));
}

void add_confusion(Page& page, const Analysis& analysis) {
  std::vector<std::string> names;
  for (const Category& category : analysis.dataset.classes) names.push_back(category.name);
  names.emplace_back("(nothing)");
  page.sections += section("Confusion",
                           "At the score threshold. An object that is detected as two classes "
                           "counts under both. The last column holds the objects that were not "
                           "detected, and the last row the other wrong detections.",
                           confusion_cards(analysis.mistakes.confusion, names, "Cases"));
}

void add_worst_images(Page& page, const Analysis& analysis, const Subject& subject,
                      const Matching& matching) {
  const size_t count = std::min(subject.worst_images, analysis.mistakes.images.size());
  if (count == 0) return;
  const Html figures = gallery("worst", count, [&](size_t i) {
    const int32_t image = analysis.mistakes.images[i].image;
    return detection_scene(subject.dataset, image,
                           judged_in(image, subject.evaluation.detections, matching),
                           analysis.thresholds.best.threshold);
  });
  page.sections +=
      section("Worst images",
              "Those with the most mistakes at the score threshold. Faults in the labels "
              "tend to show up here. Click one to see it at full size.",
              figures);
}

}  // namespace

Page detection_page(const Subject& subject) {
  const Dataset& dataset = subject.dataset;
  const Evaluation& evaluation = subject.evaluation;
  const CocoScores& scores = evaluation.scores;
  const Matching matching =
      match(dataset, evaluation.detections, evaluation.images, scores.masks.has_value());
  Analysis analysis{dataset,
                    scores,
                    scores.masks ? *scores.masks : scores.boxes,
                    scores.masks ? "mask" : "box",
                    error_costs(matching, dataset),
                    choose_thresholds(matching, dataset)};
  analysis.mistakes = mistakes_at(analysis.thresholds.best.threshold, matching, dataset);

  Page page{.subtitle = fmt::format("Mask R-CNN · {} · {} · {}",
                                    counted(evaluation.images, "image", "images"),
                                    counted(std::ssize(matching.objects), "object", "objects"),
                                    counted(std::ssize(dataset.classes), "class", "classes")),
            .tiles = tiles(analysis)};
  const bool scored = analysis.main.figures[kAp] >= 0;
  if (!scored) {
    page.findings.push_back(html("<b>These images have no objects</b>, so there is no AP."));
  } else if (analysis.thresholds.best.correct == 0) {
    page.findings.push_back(
        html("<b>No detection is correct yet.</b> That is usual early in training."));
  }
  if (scored) add_errors(page, analysis);
  add_history(
      page, subject.history,
      {{"mask_AP", "Mask AP"}, {"AP", "Box AP"}, {"mask_AP50", "Mask AP50"}, {"AP50", "Box AP50"}});
  if (scored) {
    add_classes(page, analysis);
    add_size_finding(page, analysis.main.figures);
    add_curves(page, analysis);
    add_confusion(page, analysis);
  }
  add_worst_images(page, analysis, subject, matching);
  if (subject.review != nullptr)
    add_doubts(page, subject, scores.masks.has_value(), analysis.main.figures[kAp50]);
  return page;
}

}  // namespace maskwright::report
