#include <algorithm>
#include <map>

#include <maskwright/tasks/mask_rcnn/doubts.h>
#include <maskwright/tasks/mask_rcnn/scenes.h>

namespace maskwright::report {
namespace {

constexpr double kSure = 0.5;  // A score from which the model is taken at its word.

/// A label, or an object that lacks one.
struct Doubt {
  int32_t image = 0;
  int32_t object = -1;
  double support = 0;              // The score of the detection that agrees.
  const Verdict* rival = nullptr;  // The best one that says otherwise.

  [[nodiscard]] double against() const { return rival != nullptr ? rival->score : 0; }
  // A label that the model contradicts ranks above one that it only fails to find.
  [[nodiscard]] double disagreement() const { return (1 - support + against()) / 2; }
};

std::vector<Doubt> rank_doubts(const Matching& matching, const Dataset& dataset) {
  std::map<int32_t, Doubt> labels;
  for (const int32_t object : matching.objects)
    labels[object] = {dataset.objects[object].image, object};
  std::vector<Doubt> doubts;
  for (const Verdict& verdict : matching.verdicts) {
    if (verdict.outcome == Outcome::kCorrect) labels.at(verdict.object).support = verdict.score;
  }
  for (const Verdict& verdict : matching.verdicts) {
    if (verdict.outcome == Outcome::kCorrect || verdict.outcome == Outcome::kDuplicate) continue;
    Doubt* label = verdict.object >= 0 ? &labels.at(verdict.object) : nullptr;
    // What only touches an object that is surely found is a neighbour of it.
    if (label == nullptr || (verdict.outcome == Outcome::kLocation && label->support >= kSure)) {
      doubts.push_back({verdict.image, -1, 1 - verdict.score, &verdict});
    } else if (label->rival == nullptr) {
      label->rival = &verdict;
    }
  }
  for (const auto& [object, doubt] : labels) doubts.push_back(doubt);
  std::erase_if(
      doubts, [](const Doubt& doubt) { return doubt.support >= kSure && doubt.against() < kSure; });
  std::ranges::stable_sort(doubts, std::greater(), &Doubt::disagreement);
  return doubts;
}

Html reason(const Doubt& doubt, const Dataset& dataset) {
  const auto name = [&](int32_t category) {
    return html("<bdi>{}</bdi>", dataset.classes[category].name);
  };
  const double score = 100 * doubt.against();
  if (doubt.object < 0)
    return html("No label, but the model finds {} ({:.0f}%)", name(doubt.rival->category), score);
  const Html label =
      html("Labelled {}, but the model ", name(dataset.objects[doubt.object].category));
  if (doubt.against() <= doubt.support) {
    return label + (doubt.support > 0 ? html("gives it {:.0f}%", 100 * doubt.support)
                                      : html("finds nothing there"));
  }
  return label + (doubt.rival->outcome == Outcome::kClass
                      ? html("finds {} ({:.0f}%)", name(doubt.rival->category), score)
                      : html("outlines it otherwise ({:.0f}%)", score));
}

Box box_of(const Doubt& doubt, const Dataset& dataset, const std::vector<Judged>& judged) {
  if (doubt.object >= 0) return dataset.objects[doubt.object].box;
  return std::ranges::find_if(judged,
                              [&](const Judged& one) {
                                return one.verdict.score == doubt.rival->score &&
                                       one.verdict.category == doubt.rival->category &&
                                       one.verdict.outcome == doubt.rival->outcome;
                              })
      ->detection->box;
}

}  // namespace

void add_doubts(Page& page, const Subject& subject, bool by_mask, double ap50) {
  const LabelReview& review = *subject.review;
  const Dataset& dataset = review.dataset;
  Matching matching = match(dataset, review.found.detections, dataset.images.size(), by_mask);
  std::erase_if(matching.objects, [&](int32_t object) {
    return !std::ranges::binary_search(review.images, dataset.objects[object].image);
  });
  add_gap_finding(page, subject, by_mask ? "Mask AP50" : "Box AP50",
                  error_costs(matching, dataset).ap50, ap50);

  std::vector<Doubt> doubts = rank_doubts(matching, dataset);
  doubts.resize(std::min(doubts.size(), kMostDoubts));
  std::vector<int32_t> images;
  std::map<int32_t, std::vector<Judged>> judged;
  std::vector<Box> boxes;
  std::vector<std::vector<Html>> rows;
  for (const Doubt& doubt : doubts) {
    if (!judged.contains(doubt.image)) {
      images.push_back(doubt.image);
      judged[doubt.image] = judged_in(doubt.image, review.found.detections, matching);
    }
    const Box box = boxes.emplace_back(box_of(doubt, dataset, judged[doubt.image]));
    rows.push_back({html("{}. <b>{}</b><small>{}</small>", rows.size() + 1,
                         dataset.images[doubt.image].name, reason(doubt, dataset)),
                    html("{:.0f}, {:.0f}, {:.0f} × {:.0f}", box.x, box.y, box.width, box.height),
                    meter(doubt.disagreement(), points(doubt.disagreement()))});
  }
  const Html figures =
      gallery("doubt", std::min(subject.worst_images, images.size()), [&](size_t i) {
        Scene scene = detection_scene(dataset, images[i], judged.at(images[i]), kSure);
        for (size_t rank = 0; rank < doubts.size(); ++rank) {
          if (doubts[rank].image != images[i]) continue;
          scene.shapes.push_back({doubts[rank].object >= 0 ? Layer::kLabel : Layer::kPrediction,
                                  Mark::kRanked,
                                  fmt::format("No. {}", rank + 1),
                                  {},
                                  boxes[rank]});
        }
        return scene;
      });
  page.sections += doubts_section(review, {"Image", "Box", "Disagreement"}, rows, figures);
}

}  // namespace maskwright::report
