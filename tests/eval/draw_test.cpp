#include <opencv2/imgproc.hpp>

#include <maskwright/core/threads.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/runtime/draw.h>
#include <maskwright/runtime/lettering.h>
#include <maskwright/tests/support/catch.h>

namespace maskwright {
namespace {

const Classes kClasses{{{"1"}, "droplet"}, {{"2"}, "bubble"}};

Detection square(const cv::Mat& image, int x, int y, int side) {
  const Rle mask = bitmap_to_rle(cv::Mat::ones(side, side, CV_8UC1), {x, y}, image.size());
  return {.box = {1.0 * x, 1.0 * y, 1.0 * side, 1.0 * side},
          .score = 0.9,
          .mask = compress_runs(mask.counts)};
}

cv::Mat changed(const cv::Mat& a, const cv::Mat& b) {
  cv::Mat difference;
  cv::absdiff(a, b, difference);
  cv::transform(difference, difference, cv::Matx13f(1, 1, 1));
  return difference > 0;
}

bool same(const cv::Mat& a, const cv::Mat& b) { return a.size == b.size && cv::norm(a, b) == 0; }

cv::Mat letters(const std::string& text) { return Lettering::standard().render(text, 40); }

TEST_CASE("lines and captions follow the object's size and not the image's") {
  const cv::Mat image = cv::Mat::zeros(3072, 3072, CV_8UC3);
  const Detections small{square(image, 500, 500, 20)};
  const cv::Mat picture = draw_detections(image, small, kClasses);
  const int painted = cv::countNonZero(changed(picture, image));
  CHECK(painted > 20 * 20 + 500);
  CHECK(painted < 20 * 20 + 2000);
  // All but the rim shows the mask's tint.
  const cv::Mat inside = picture(cv::Rect(503, 503, 14, 14));
  CHECK(same(inside, cv::Mat(14, 14, CV_8UC3, cv::Scalar(cv::Vec3b(class_color(0) * 0.4)))));

  const Detections large{square(image, 500, 500, 1500)};
  const cv::Mat above = changed(draw_detections(image, large, kClasses), image).rowRange(0, 495);
  CHECK(cv::boundingRect(above).height > 40);
}

TEST_CASE("captions leave crowded objects to be seen") {
  const cv::Mat image = cv::Mat::zeros(400, 400, CV_8UC3);
  Detections crowd;
  for (int i = 0; i < 100; ++i)
    crowd.push_back(square(image, 50 + i % 10 * 24, 50 + i / 10 * 24, 20));
  const cv::Mat captions = changed(draw_detections(image, crowd, kClasses),
                                   draw_detections(image, crowd, kClasses, {.captions = false}));
  CHECK(cv::countNonZero(captions) > 0);
  for (const Detection& one : crowd) {
    const cv::Rect box(cv::Rect2d(one.box.x, one.box.y, one.box.width, one.box.height));
    CHECK(cv::countNonZero(captions(box)) <= 0.15 * box.area());
  }
}

TEST_CASE("masks, boxes and captions are switched one by one") {
  const cv::Mat image = cv::Mat::zeros(200, 200, CV_8UC3);
  const Detections one{square(image, 50, 50, 60)};
  const auto extent = [&](bool masks, bool boxes, bool captions) {
    const DrawOptions options{.masks = masks, .boxes = boxes, .captions = captions};
    const cv::Mat painted = changed(draw_detections(image, one, kClasses, options), image);
    return std::pair(cv::boundingRect(painted), cv::countNonZero(painted));
  };
  CHECK(extent(false, false, false).second == 0);
  CHECK(extent(true, false, false).second >= 60 * 60);
  CHECK(extent(false, true, false) == std::pair(cv::Rect(50, 50, 60, 60), 4 * 59));
  CHECK(extent(false, false, true).first.br().y == 50);
}

TEST_CASE("a tracked object keeps its colour, and its caption has its id") {
  const cv::Mat image = cv::Mat::zeros(200, 200, CV_8UC3);
  Detections two{square(image, 10, 150, 30), square(image, 50, 50, 60)};
  two[0].score = 0.1;  // Ids go by the place among all detections, also those not drawn.
  const auto draw = [&](std::vector<int64_t> ids) {
    return draw_detections(image, two, kClasses, {.ids = std::move(ids)});
  };
  CHECK(draw({3, 7}).at<cv::Vec3b>(80, 50) == class_color(7));
  CHECK(draw({}).at<cv::Vec3b>(80, 50) == class_color(0));
  const auto caption_width = [&](const cv::Mat& picture) {
    return cv::boundingRect(changed(picture, image).rowRange(0, 48)).width;
  };
  CHECK(caption_width(draw({3, 7})) > caption_width(draw({})));
  CHECK(caption_width(draw({3, 7000})) > caption_width(draw({3, 7})));
}

TEST_CASE("every script has letters of its own") {
  using Pair = std::pair<std::string, std::string>;
  const auto [one, other] =
      GENERATE(Pair{"é", "ő"}, Pair{"ж", "я"}, Pair{"猫", "犬"}, Pair{"ね", "こ"}, Pair{"고", "양"},
               Pair{"ق", "ط"}, Pair{"ש", "ל"}, Pair{"क", "ल"}, Pair{"ক", "ল"}, Pair{"க", "ல"},
               Pair{"แ", "ม"}, Pair{"ድ", "መ"}, Pair{"🐈", "🐕"});
  CAPTURE(one);
  // Two characters that the fonts lacked would both be the same empty box.
  CHECK_FALSE(same(letters(one), letters(other)));
}

TEST_CASE("letters are joined and ordered as their script wants") {
  CHECK(same(letters("\u0644\u0627"), letters("\ufefb")));  // Lam and alef become one.
  CHECK(letters("\u0915\u094d\u0937").cols < 1.3 * letters("\u0915").cols);  // So do ka and ssa.
  CHECK(same(letters("\u05d0\u05d1"), letters("\u202d\u05d1\u05d0\u202c")));
  CHECK(letters("\u0e17\u0e35\u0e48").rows > letters("\u0e17\u0e35").rows);  // Thai marks stack.
}

TEST_CASE("without fonts there is still ASCII") {
  const Lettering bare({"no such font.ttf"});
  CHECK_FALSE(bare.has_fonts());
  CHECK(cv::countNonZero(bare.render("cat 90%", 13)) > 50);
  CHECK(same(bare.render("猫 90%", 13), bare.render("? 90%", 13)));
}

TEST_CASE("any bytes can be a name, on any picture") {
  const std::string name = GENERATE("", " ", "\xff\xfe", "a\nb", "\u200d", "\u0301");
  const int side = GENERATE(1, 30, 200);
  const cv::Mat image = cv::Mat::zeros(side, side, CV_8UC3);
  const Detections one{square(image, side / 2, side / 2, (side + 3) / 4)};
  const cv::Mat picture = draw_detections(image, one, {{{"1"}, name}});
  CHECK(cv::countNonZero(changed(picture, image)) > 0);
}

TEST_CASE("threads that share the fonts get what one thread gets") {
  const auto text_of = [](size_t i) { return fmt::format("猫 बिल्ली {}", i); };
  const auto size_of = [](size_t i) { return static_cast<int>(10 + i % 7); };
  std::vector<cv::Mat> together(200);
  parallel_for(together.size(), [&](size_t i) {
    together[i] = Lettering::standard().render(text_of(i), size_of(i));
  });
  // A mark that draws nothing makes it another text, which has not been kept.
  for (size_t i = 0; i < together.size(); ++i)
    CHECK(same(together[i], Lettering::standard().render(text_of(i) + "\u200e", size_of(i))));
}

}  // namespace
}  // namespace maskwright
