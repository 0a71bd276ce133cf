#include <maskwright/core/random.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/data/outline.h>
#include <maskwright/eval/report/history.h>
#include <maskwright/eval/report/thresholds.h>
#include <maskwright/eval/report/viewer.h>
#include <maskwright/eval/score.h>
#include <maskwright/tests/support/files.h>

namespace maskwright::report {
namespace {

constexpr int kSide = 100;

Rle filled(const Box& box) {
  cv::Mat bitmap = cv::Mat::zeros(kSide, kSide, CV_8UC1);
  bitmap(cv::Rect(cv::Rect2d(box.x, box.y, box.width, box.height)) & cv::Rect(0, 0, kSide, kSide)) =
      1;
  return bitmap_to_rle(bitmap);
}

// Images of rectangles of three classes.
struct Scene {
  Dataset dataset{.classes = {{{"1"}, "a"}, {{"2"}, "b"}, {{"3"}, "c"}}};
  Detections detections;

  Scene() { next_image(); }

  void next_image() {
    // Falling ids, since equal scores rank by id and not by place.
    dataset.images.push_back({.id = {std::to_string(1000 - dataset.images.size())},
                              .height = kSide,
                              .width = kSide,
                              .first_object = static_cast<uint32_t>(dataset.objects.size())});
  }
  [[nodiscard]] int32_t image() const { return static_cast<int32_t>(dataset.images.size()) - 1; }
  void object(int category, const Box& box, bool crowd = false) {
    dataset.objects.push_back({box, box.width * box.height,
                               append_outline(filled(box), dataset.outlines), image(), category,
                               crowd});
    ++dataset.images.back().object_count;
  }
  void detect(int category, double score, const Box& box, std::optional<Box> mask = {}) {
    detections.push_back({box, score, box.width * box.height, image(), category,
                          compress_runs(filled(mask.value_or(box)).counts)});
  }
  [[nodiscard]] Matching matching(bool by_mask = true) const {
    return match(dataset, detections, dataset.images.size(), by_mask);
  }
};

constexpr Box kLeft{0, 0, 20, 20};
constexpr Box kRight{40, 0, 20, 20};
constexpr Box kFar{70, 70, 20, 20};

TEST_CASE("each kind of error is charged with just the AP that it costs") {
  Scene scene;
  scene.object(0, kLeft);
  scene.object(0, kRight);
  scene.detect(0, 0.9, kLeft);
  const Outcome kind = GENERATE(Outcome::kDuplicate, Outcome::kMask, Outcome::kClass,
                                Outcome::kLocation, Outcome::kBackground, Outcome::kMissed);
  if (kind == Outcome::kDuplicate) scene.detect(0, 0.8, kLeft);
  if (kind == Outcome::kMask) scene.detect(0, 0.8, kRight, Box{40, 0, 5, 20});
  if (kind == Outcome::kClass) scene.detect(1, 0.8, kRight);
  if (kind == Outcome::kLocation) scene.detect(0, 0.8, {50, 0, 20, 20});
  if (kind == Outcome::kBackground) scene.detect(0, 0.8, kFar);
  const bool found_later = kind == Outcome::kDuplicate || kind == Outcome::kBackground;
  if (found_later) scene.detect(0, 0.7, kRight);

  // Recalls 0 to 0.5 have precision 1; the other 50 steps have 2/3, or are never reached.
  const double ap50 = (51 + (found_later ? 50 * 2.0 / 3 : 0)) / 101;
  const ErrorCosts costs = error_costs(scene.matching(), scene.dataset);
  CHECK(costs.ap50 == Approx(ap50));
  for (size_t other = 0; other < kErrorKinds; ++other) {
    CHECK(costs.gains[other] ==
          Approx(static_cast<Outcome>(other) == kind ? 1 - ap50 : 0).margin(1e-12));
  }
}

TEST_CASE("the analysis starts from the scorer's AP50, with crowds and ties") {
  const int seed = GENERATE(range(0, 10));
  Random random{static_cast<uint64_t>(seed)};
  const auto number = [&](int below) { return static_cast<double>(random.below(below)); };
  Scene scene;
  for (int image = 0; image < 12; ++image, scene.next_image()) {
    for (uint64_t count = random.below(7); count > 0; --count) {
      const Box box{number(50), number(50), 10 + number(30), 10 + number(30)};
      const int category = static_cast<int>(random.below(2));
      scene.object(category, box, random.chance(0.15));
      for (uint64_t copies = random.below(4); copies > 0; --copies) {
        const Box near{box.x + number(8), box.y + number(8), box.width, box.height};
        scene.detect(random.chance(0.8) ? category : static_cast<int>(random.below(3)),
                     number(10) / 10, near,
                     Box{near.x, near.y, near.width - number(9), near.height});
      }
    }
  }
  const CocoScores scores = score(scene.dataset, scene.detections);
  for (const bool by_mask : {false, true}) {
    const ErrorCosts costs = error_costs(scene.matching(by_mask), scene.dataset);
    CHECK(costs.ap50 == Approx((by_mask ? *scores.masks : scores.boxes).figures[1]).epsilon(1e-12));
    for (const double gain : costs.gains) CHECK((gain >= -1e-12 && costs.ap50 + gain <= 1 + 1e-12));
  }
}

TEST_CASE("the best threshold lies midway between the last good and the first bad score") {
  Scene scene;
  scene.object(0, kLeft);
  scene.object(1, kRight);
  scene.object(2, kFar);
  scene.detect(0, 0.9, kLeft);
  scene.detect(0, 0.5, kFar);
  scene.detect(1, 0.3, kRight);
  scene.detect(1, 0.1, kRight);
  const Matching matching = scene.matching();
  const Thresholds thresholds = choose_thresholds(matching, scene.dataset);
  CHECK(thresholds.best_by_class[0].threshold == 0.7);
  CHECK(thresholds.best_by_class[1].threshold == 0.2);
  CHECK(thresholds.best_by_class[2].correct == 0);
  CHECK(thresholds.best.threshold == 0.2);
  CHECK(thresholds.best.f1() == Approx(2.0 / 3));

  CHECK(mistakes_at(0.2, matching, scene.dataset).confusion ==
        PairCounts{{{0, 0}, 1}, {{1, 1}, 1}, {{2, 0}, 1}});
  CHECK(mistakes_at(0.6, matching, scene.dataset).confusion ==
        PairCounts{{{0, 0}, 1}, {{1, 3}, 1}, {{2, 3}, 1}});
  const Mistakes all = mistakes_at(0, matching, scene.dataset);
  CHECK(all.confusion.at({3, 1}) == 1);
  CHECK(all.images.at(0).missed == 1);
  CHECK(all.images.at(0).wrong == 2);
}

TEST_CASE("a second class on an object that was found is a confusion, and no false alarm") {
  Scene scene;
  scene.object(0, kLeft);
  scene.detect(0, 0.9, kLeft);
  scene.detect(1, 0.8, kLeft);
  CHECK(mistakes_at(0.5, scene.matching(), scene.dataset).confusion ==
        PairCounts{{{0, 0}, 1}, {{0, 1}, 1}});
}

TEST_CASE("images past those that were scored hold no missed objects") {
  Scene scene;
  scene.object(0, kLeft);
  scene.detect(0, 0.9, kLeft);
  scene.next_image();
  scene.object(0, kLeft);
  CHECK(error_costs(match(scene.dataset, scene.detections, 1, true), scene.dataset).ap50 == 1);
}

TEST_CASE("a history drops repeated steps, nulls and a cut-off line") {
  const testing::TemporaryFolder folder;
  const History history = read_history(folder.write("metrics.jsonl", R"({"step": 1, "loss": 4}
{"step": 2, "loss": 9}
{"step": 3, "loss": 9}
{"step": 2, "loss": 3}
{"step": 2, "val_loss": 5, "per_class": {}}
[]
{"step": 3, "loss": null}
{"step": 4, "lo)"));
  REQUIRE(history.training.at("loss").size() == 2);
  CHECK(history.training.at("loss")[1].y == 3);
  CHECK(history.evaluation.at("val_loss").at(0).x == 2);
  CHECK(read_history(folder / "absent").training.empty());
}

TEST_CASE("a run overfits only if validation gets worse while training gets better") {
  const auto finding = [](double last_loss, double last_val_loss, double last_score) {
    const History history{{{"loss", {{100, 2}, {200, 1}, {300, last_loss}}}},
                          {{"val_loss", {{100, 2}, {200, 1}, {300, last_val_loss}}},
                           {"AP", {{100, 0.3}, {200, 0.5}, {300, last_score}}}}};
    Page page;
    add_history(page, history, {{"AP", "AP"}});
    return page.findings.empty() ? "" : page.findings.front().markup;
  };
  CHECK(finding(0.5, 1.3, 0.4).starts_with("<b>The run overfits.</b> AP peaked at step 200"));
  CHECK(finding(0.5, 1.3, 0.5).starts_with("<b>The run has begun to overfit."));
  CHECK(finding(1.2, 1.3, 0.4).starts_with("<b>AP peaked at step 200"));
  CHECK(finding(0.5, 0.8, 0.6).starts_with("<b>AP is still rising"));
  CHECK(finding(0.5, 1.02, 0.5).empty());
  CHECK(finding(1.2, 1.3, 0.5).empty());
}

TEST_CASE("an outline follows the edges of the pixels, and specks do not swell it") {
  const auto corners = trace(filled({10, 20, 3, 2})).markup;
  CHECK(corners == "M10 20v2h3v-2z");
  cv::Mat noise(600, 600, CV_8UC1);
  cv::randu(noise, 0, 2);
  CHECK(trace(noise).markup.size() < 200'000);
}

TEST_CASE("strings are escaped and markup is not") {
  CHECK(html("<p title=\"{}\">{}{:.1f}</p>", "\"<&'", html("<br>"), 2.0).markup ==
        "<p title=\"&#34;&#60;&#38;&#39;\"><br>2.0</p>");
}

}  // namespace
}  // namespace maskwright::report
