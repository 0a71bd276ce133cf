#include <opencv2/imgproc.hpp>

#include <maskwright/core/natural_order.h>
#include <maskwright/data/masks/overlap.h>
#include <maskwright/eval/at_thresholds.h>
#include <maskwright/runtime/measure.h>
#include <maskwright/runtime/polygons.h>
#include <maskwright/runtime/tracker.h>
#include <maskwright/tests/support/catch.h>

namespace maskwright {
namespace {

using Ids = std::vector<int64_t>;

Detection box_at(double x, double y, int category = 0) {
  return {.box = {x, y, 10, 10}, .score = 1, .category = category};
}

TEST_CASE("a round object's polygon has few points and its area") {
  for (const int radius : {8, 15, 40, 150}) {
    CAPTURE(radius);
    cv::Mat bitmap = cv::Mat::zeros(320, 330, CV_8UC1);
    cv::circle(bitmap, {160, 158}, radius, 1, cv::FILLED);
    const Rle mask = bitmap_to_rle(bitmap);
    const auto polygons = polygons_of(mask);
    REQUIRE(polygons.size() == 1);
    CHECK(polygons[0].size() <= 2 * 16);
    const Rle traced = polygon_to_rle(polygons[0], mask.height, mask.width);
    CHECK(mask_iou(traced.counts, mask.counts) > (radius < 20 ? 0.9 : 0.96));
    CHECK(static_cast<double>(runs_area(traced.counts)) ==
          Approx(runs_area(mask.counts)).epsilon(radius < 20 ? 0.05 : 0.01));
  }
}

TEST_CASE("rectangles, lines and dots keep their pixels as polygons") {
  cv::Mat bitmap = cv::Mat::zeros(60, 80, CV_8UC1);
  CHECK(polygons_of(bitmap_to_rle(bitmap)).empty());
  for (const cv::Rect rect :
       {cv::Rect(0, 0, 80, 60), {5, 7, 30, 20}, {3, 9, 40, 1}, {79, 59, 1, 1}}) {
    CAPTURE(rect);
    bitmap.setTo(0)(rect) = 1;
    const auto polygons = polygons_of(bitmap_to_rle(bitmap));
    REQUIRE(polygons.size() == 1);
    CHECK(polygons[0].size() == 8);
    CHECK(polygon_to_rle(polygons[0], 60, 80) == bitmap_to_rle(bitmap));
  }
}

TEST_CASE("a detection without a mask is measured by its box") {
  const ObjectMeasures measures = measure(box_at(0, 20), {50, 50}, 2);
  CHECK(measures.area == 400);
  CHECK(measures.centroid == cv::Point2d(10, 50));
  CHECK(measures.at_edge);
  CHECK_FALSE(measures.mask);
}

TEST_CASE("objects keep their ids as they cross, and while they are missed") {
  Tracker tracker;
  for (int frame = 0; frame < 12; ++frame) {
    CAPTURE(frame);
    const Detection right = box_at(12.0 * frame, 0);
    const Detection left = box_at(100 - 12.0 * frame, 3);
    if (frame == 7 || frame == 8) {
      CHECK(tracker.update(Detections{left}) == Ids{2});
    } else if (frame % 2 == 0) {
      CHECK(tracker.update(Detections{right, left}) == Ids{1, 2});
    } else {
      CHECK(tracker.update(Detections{left, right}) == Ids{2, 1});
    }
  }
  CHECK(tracker.distinct() == 2);
}

TEST_CASE("an id outlives a change of class, but not a long absence or a cut") {
  Tracker tracker({.patience = 2});
  CHECK(tracker.update(Detections{box_at(0, 0)}) == Ids{1});
  CHECK(tracker.update(Detections{box_at(1, 0, 1), box_at(60, 0)}) == Ids{1, 2});
  for (int frame = 0; frame < 2; ++frame) CHECK(tracker.update({}).empty());
  CHECK(tracker.update(Detections{box_at(60, 0)}) == Ids{2});
  CHECK(tracker.update(Detections{box_at(5, 0, 1)}) == Ids{3});
  tracker.cut();
  CHECK(tracker.update(Detections{box_at(5, 0, 1)}) == Ids{4});
}

TEST_CASE("a class with few objects takes the threshold of all") {
  Dataset dataset{.classes = Classes(3), .images = {{.height = 10, .width = 9000}}};
  Evaluation evaluation{.images = 1};
  const auto add = [&](int category, int count, double right, double wrong) {
    for (int i = 0; i < count; ++i) {
      Detection one = box_at(20.0 * dataset.images[0].object_count++, 0, category);
      dataset.objects.push_back({.box = one.box, .category = category});
      for (const double score : {right, wrong}) {
        one.score = score;
        evaluation.detections.push_back(one);
      }
    }
  };
  add(0, 5, 0.99, 0.9);
  CHECK(thresholds_to_keep(evaluation, dataset).empty());
  add(1, 100, 0.3, 0.1);
  add(2, 30, 0.8, 0.6);
  const std::vector<double> kept = thresholds_to_keep(evaluation, dataset);
  CHECK(kept == std::vector{0.2, 0.2, 0.7});

  const CountFigures all = figures_at(kept, evaluation, dataset).back();
  CHECK(all.precision == Approx(135.0 / 140));
  CHECK(all.recall == 1);
  CHECK(all.count_error == 5);
  CHECK(all.area_error == 0);
  CHECK(all.total_area == Approx(5.0 / 135));
}

TEST_CASE("names sort as their numbers do") {
  const std::vector<std::string> sorted{
      "a/9", "a-1", "a01", "a1", "a1b", "a2", "a10", "a99999999999999999999999", "b"};
  for (size_t i = 0; i < sorted.size(); ++i) {
    for (size_t j = 0; j < sorted.size(); ++j) CHECK(natural_less(sorted[i], sorted[j]) == (i < j));
  }
}

}  // namespace
}  // namespace maskwright
