#include <nlohmann/json.hpp>

#include <set>

#include <maskwright/core/error.h>
#include <maskwright/core/random.h>
#include <maskwright/data/formats/coco.h>
#include <maskwright/data/image/output.h>
#include <maskwright/data/masks/overlap.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/data/outline.h>
#include <maskwright/data/reading.h>
#include <maskwright/eval/evaluate.h>
#include <maskwright/eval/results.h>
#include <maskwright/eval/run_inference.h>
#include <maskwright/eval/share.h>
#include <maskwright/runtime/paste.h>
#include <maskwright/runtime/predict.h>
#include <maskwright/tests/eval/color_predictor.h>
#include <maskwright/tests/support/files.h>

namespace maskwright {
namespace {

namespace fs = std::filesystem;
using testing::ColorPredictor;
using testing::TemporaryFolder;

struct Ellipse {
  cv::Point centre;
  cv::Size axes;
  int category = 0;

  [[nodiscard]] cv::Mat bitmap(cv::Size size) const {
    cv::Mat mask = cv::Mat::zeros(size, CV_8UC1);
    cv::ellipse(mask, centre, axes, 0, 0, 360, 1, cv::FILLED);
    return mask;
  }
};

cv::Mat paint(cv::Size size, const std::vector<Ellipse>& ellipses) {
  cv::Mat image(size, CV_8UC3, cv::Scalar(0, 0, 90));
  for (const Ellipse& one : ellipses) {
    image.setTo(one.category == 0 ? cv::Scalar(255, 0, 0) : cv::Scalar(0, 255, 0),
                one.bitmap(size));
  }
  return image;
}

/// Images of several sizes with two ellipses each.
Dataset make_dataset(const TemporaryFolder& folder, const Classes& classes, int count) {
  Dataset dataset{.name = "ellipses", .classes = classes};
  for (int i = 0; i < count; ++i) {
    const cv::Size size(150 + 37 * (i % 4), 210 - 29 * (i % 3));
    const std::vector<Ellipse> ellipses{{{40 + i, 45}, {30, 24 + i}, 0},
                                        {{110, 110}, {22 + i, 33}, i % 2}};
    const std::string name = fmt::format("{}.png", i);
    write_image(folder / "images" / name, paint(size, ellipses), "test");
    dataset.images.push_back(
        {{std::to_string(100 - i)}, name, size.height, size.width, {folder / "images" / name}});
    for (const Ellipse& one : ellipses) {
      dataset.objects.push_back({{0, 0, kUnknown, 0},
                                 kUnknown,
                                 append_outline(bitmap_to_rle(one.bitmap(size)), dataset.outlines),
                                 i,
                                 one.category});
    }
  }
  Faults faults;
  finish_objects(dataset, faults);
  return dataset;
}

Evaluation evaluate_on_ranks(Predictor& predictor, const Dataset& dataset, int ranks) {
  std::vector<std::string> shares;
  for (int rank = ranks - 1; rank >= 0; --rank)
    shares.push_back(evaluate_share(predictor, dataset, rank, ranks));
  return merge_shares(shares, dataset);
}

std::set<std::string> files_in(const fs::path& folder) {
  std::set<std::string> names;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) names.insert(entry.path().lexically_relative(folder));
  }
  return names;
}

TEST_CASE("pasting gives what OpenCV's bilinear warp gives") {
  const cv::Size size(90, 70);
  int objects = 0;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    Random random{seed};
    const int side = 4 << random.below(4);
    cv::Mat_<float> logits(side, side);
    for (float& logit : logits)
      logit = static_cast<float>(random.uniform(-6, seed % 2 == 0 ? 6 : 30));
    const Box box{random.uniform(-30, 80), random.uniform(-30, 60), random.uniform(0.3, 130),
                  random.uniform(0.3, 130)};
    cv::Mat probabilities;
    cv::exp(-logits, probabilities);
    const double step_x = side / box.width;
    const double step_y = side / box.height;
    const cv::Matx23d to_mask(step_x, 0, (0.5 - box.x) * step_x - 0.5, 0, step_y,
                              (0.5 - box.y) * step_y - 0.5);
    cv::Mat wanted;
    cv::warpAffine(1 / (1 + probabilities), wanted, to_mask, size,
                   cv::INTER_LINEAR | cv::WARP_INVERSE_MAP);

    const Rle rle = paste_mask({logits[0], logits.total()}, side, box, size);
    REQUIRE(runs_fill(rle.counts, size.height, size.width));
    const cv::Mat got = rle_to_bitmap(rle);
    REQUIRE(bitmap_to_rle(got) == rle);
    // OpenCV places samples to 1/32 of a cell.
    REQUIRE(cv::countNonZero((got == 0) & (wanted > 0.535)) == 0);
    REQUIRE(cv::countNonZero((got != 0) & (wanted < 0.465)) == 0);
    objects += cv::countNonZero(got) > 100 ? 1 : 0;
  }
  CHECK(objects > 100);
}

TEST_CASE("a diverged model's masks are empty") {
  const std::vector<float> logits(16, NAN);
  CHECK(paste_mask(logits, 4, {1, 1, 5, 5}, {8, 8}).counts == std::vector<uint32_t>{64});
}

TEST_CASE("evaluation maps detections back to each image's own pixels") {
  const TemporaryFolder folder;
  ColorPredictor predictor(TaskKind::kMaskRcnn, 320, 352);
  const Dataset dataset = make_dataset(folder, predictor.classes(), 11);
  int64_t done = 0;
  const Evaluation whole =
      evaluate(predictor, dataset, {.progress = [&](int64_t now, int64_t) { done = now; }});
  CHECK(done == 11);
  CHECK(whole.detections.size() == 22);
  CHECK(whole.figure("AP").value() > 0.95);
  CHECK(whole.figure("mask_AP").value() > 0.95);

  SECTION("its results file scores the same") {
    write_coco(folder / "truth.json", dataset);
    write_results(folder / "results.json", whole.detections, dataset);
    CHECK(read_results(folder / "results.json", dataset) == whole.detections);
    CHECK(score_files(folder / "truth.json", folder / "results.json").figures == whole.figures);
  }
  SECTION("any number of ranks gives the same") {
    for (const int ranks : {2, 13}) {
      const Evaluation merged = evaluate_on_ranks(predictor, dataset, ranks);
      CHECK(merged.detections == whole.detections);
      CHECK(merged.figures == whole.figures);
    }
    const std::string first = evaluate_share(predictor, dataset, 0, 2);
    CHECK_THROWS(merge_shares({first, first}, dataset));
    CHECK_THROWS(merge_shares({first.substr(0, 200)}, dataset));
  }
  SECTION("images beyond max_images are not missed objects") {
    predictor.settings.evaluate.max_images = 4;
    const Evaluation few = evaluate(predictor, dataset);
    CHECK(few.detections.size() == 8);
    CHECK(few.figure("AP50").value() == Approx(1));
  }
  SECTION("an image that vanishes stops it") {
    fs::remove(folder / "images/9.png");
    CHECK_THROWS_AS(evaluate(predictor, dataset), InputError);
  }
}

TEST_CASE("objects that tiles cut are merged, and their neighbours are not") {
  const cv::Size size(500, 330);
  // Wider than a tile, on a seam, on a corner of four tiles, and two of one class side by side.
  const std::vector<Ellipse> ellipses{{{250, 60}, {200, 40}, 0}, {{125, 160}, {20, 20}, 1},
                                      {{250, 220}, {50, 50}, 0}, {{400, 200}, {12, 70}, 1},
                                      {{430, 200}, {12, 70}, 1}, {{20, 315}, {30, 25}, 0}};
  ColorPredictor predictor(TaskKind::kMaskRcnn, 110, 125);
  for (const TileSpec tiles :
       {TileSpec{true, 1, 0.25}, {true, 1, 0.6}, {true, 1, 0}, {true, 1.5, 0.25}}) {
    CAPTURE(tiles.scale, tiles.overlap);
    predictor.settings.data.tiles = tiles;
    const Detections found = predict(predictor, paint(size, ellipses)).detections;
    CHECK(found.size() == ellipses.size());
    for (const Ellipse& ellipse : ellipses) {
      const Rle truth = bitmap_to_rle(ellipse.bitmap(size));
      CHECK(std::ranges::count_if(found, [&](const Detection& one) {
              return one.category == ellipse.category &&
                     mask_iou(rle_of(one, size).counts, truth.counts) > 0.93 &&
                     box_iou(one.box, runs_box(truth.counts, size.height)) > 0.9;
            }) == 1);
    }
  }
}

TEST_CASE("pixel figures follow from the confusion matrix") {
  Confusion confusion(4);
  confusion.add(cv::Mat_<uint8_t>({2, 4}, {0, 0, 0, 1, 1, 1, 2, 255}),
                cv::Mat_<uint8_t>({2, 4}, {0, 0, 1, 1, 1, 0, 1, 2}));
  const Evaluation evaluation = summarize(confusion, Classes(4));
  CHECK(evaluation.per_class[1].figures ==
        Figures{{"iou", 0.4}, {"dice", 4.0 / 7}, {"precision", 0.5}, {"recall", 2.0 / 3}});
  CHECK(evaluation.per_class[3].figures[0].second == -1);
  CHECK(evaluation.figure("mean_iou").value() == Approx((0.5 + 0.4 + 0) / 3));
  CHECK(evaluation.figure("foreground_dice").value() == Approx((4.0 / 7 + 0) / 2));
  CHECK(evaluation.figure("mean_precision").value() == Approx((2.0 / 3 + 0.5 + 0) / 3));
  CHECK(evaluation.figure("pixel_accuracy").value() == Approx(4.0 / 7));
}

TEST_CASE("UNet is scored at each image's own size, however the image is fitted") {
  const TemporaryFolder folder;
  ColorPredictor predictor(TaskKind::kUnet, 128, 160);
  write_coco(folder / "truth.json",
             make_dataset(folder, {predictor.names[1], predictor.names[2]}, 5));
  const Dataset dataset =
      load_dataset(predictor.spec(), {folder / "truth.json", folder / "images"});
  int64_t pixels = 0;
  for (const ImageRecord& image : dataset.images) pixels += image.size().area();

  for (const Fit fit : {Fit::kStretch, Fit::kPadCenter, Fit::kPadCorner}) {
    predictor.settings.data.fit = fit;
    const Evaluation whole = evaluate(predictor, dataset);
    CHECK(whole.figure("mean_iou").value() > 0.96);
    CHECK(whole.per_class[0].count + whole.per_class[1].count + whole.per_class[2].count == pixels);
    const Evaluation merged = evaluate_on_ranks(predictor, dataset, 2);
    CHECK(merged.confusion.counts == whole.confusion.counts);
    CHECK(merged.labelled[3].runs == whole.labelled[3].runs);
  }
  predictor.settings.data.tiles.enabled = true;
  const Evaluation tiled = evaluate(predictor, dataset);
  CHECK(tiled.figure("mean_iou").value() == 1);
  CHECK(cv::countNonZero(tiled.labelled[2].labels() != read_labels(dataset, dataset.images[2])) ==
        0);
}

TEST_CASE("inference writes each image once, inside its folder") {
  const TemporaryFolder folder;
  const cv::Size size(180, 120);
  const Ellipse ellipse{{70, 60}, {50, 40}, 1};
  for (const char* name : {"in/a.jpg", "in/a.png", "in/a-2.png", "in/deep/a.png", "other/b.png"}) {
    write_image(folder / name, paint(size, {ellipse}), "test");
  }
  folder.write("in/broken.jpg", "not an image");
  InferenceOptions options{.images = find_images(folder / "in"),
                           .output = folder / "out",
                           .annotations = "annotations.json"};
  options.images.push_back(folder / "in/../other/b.png");

  SECTION("Mask R-CNN") {
    ColorPredictor predictor(TaskKind::kMaskRcnn, 192, 192);
    const InferenceSummary summary = run_inference(predictor, options);
    CHECK(summary.images == 5);
    CHECK(summary.unreadable == 1);
    CHECK(summary.objects == 5);
    CHECK(files_in(options.output) ==
          std::set<std::string>{"annotations.json", "images.json", "results.json", "objects.csv",
                                "counts.csv", ".maskwright-tables", "overlays/in/a.jpg",
                                "overlays/in/a-2.png", "overlays/in/a-3.png",
                                "overlays/in/deep/a.png", "overlays/other/b.png"});
    const cv::Mat overlay = read_image(options.output / "overlays/other/b.png");
    CHECK(overlay.at<cv::Vec3b>(ellipse.centre) != cv::Vec3b(0, 255, 0));
    CHECK(overlay.at<cv::Vec3b>(110, 170) == cv::Vec3b(0, 0, 90));

    const Dataset labelled =
        load_dataset(predictor.spec(), {options.output / "annotations.json", folder.path()});
    REQUIRE(labelled.objects.size() == 5);
    CHECK(labelled.objects[4].outline.kind == MaskKind::kPolygons);
    CHECK(mask_iou(labelled.rle_of(labelled.objects[4]).counts,
                   bitmap_to_rle(ellipse.bitmap(size)).counts) > 0.96);
    CHECK(score_files(options.output / "annotations.json", options.output / "results.json")
              .figure("mask_AP75")
              .value() == Approx(1));
    CHECK(nlohmann::json::parse(read_file(options.output / "results.json")).back()["file_name"] ==
          "other/b.png");
  }
  SECTION("UNet") {
    ColorPredictor predictor(TaskKind::kUnet, 120, 180);
    run_inference(predictor, options);
    CHECK(files_in(options.output / "masks").size() == 5);
    const cv::Mat mask = read_image(options.output / "masks/other/b.png", {.channels = 1});
    CHECK(cv::countNonZero(mask != 2 * ellipse.bitmap(size)) == 0);
  }
  SECTION("a second run does not read or overwrite the first one's pictures as input") {
    ColorPredictor predictor(TaskKind::kMaskRcnn, 64, 64);
    run_inference(predictor, options);
    options.images = find_images(folder.path());
    CHECK(run_inference(predictor, options).images == 5);
    options.images = find_images(options.output);
    CHECK_THROWS_AS(run_inference(predictor, options), InputError);
  }
  SECTION("nothing to read") {
    ColorPredictor predictor(TaskKind::kMaskRcnn, 64, 64);
    CHECK(find_images(folder / "in/*.png").size() == 2);
    CHECK_THROWS_AS(find_images(folder / "in/*.gif"), InputError);
    options.images = find_images(folder / "in/broken.jpg");
    CHECK_THROWS_AS(run_inference(predictor, options), InputError);
  }
}

}  // namespace
}  // namespace maskwright
