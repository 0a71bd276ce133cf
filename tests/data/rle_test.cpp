#include <opencv2/imgproc.hpp>

#include <maskwright/core/random.h>
#include <maskwright/data/masks/boundary.h>
#include <maskwright/data/masks/overlap.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/data/outline.h>
#include <maskwright/tests/support/catch.h>

namespace maskwright {
namespace {

cv::Mat random_bitmap(cv::Size size, Random& random) {
  cv::Mat bitmap(size, CV_8UC1);
  const double change = random.uniform(0, 0.4);
  bool value = random.chance(0.5);
  for (int x = 0; x < size.width; ++x) {
    for (int y = 0; y < size.height; ++y) bitmap.at<uint8_t>(y, x) = value ^= random.chance(change);
  }
  return bitmap;
}

bool same(const cv::Mat& a, const cv::Mat& b) { return cv::norm(a, b, cv::NORM_INF) == 0; }

TEST_CASE("runs agree with their bitmaps") {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    Random random{seed};
    const int width = 1 + static_cast<int>(random.below(20));
    const cv::Size size(width, 1 + static_cast<int>(random.below(20)));
    const cv::Mat a = random_bitmap(size, random);
    const cv::Mat b = random_bitmap(size, random);
    const Rle rle = bitmap_to_rle(a);
    REQUIRE(runs_fill(rle.counts, size.height, size.width));
    REQUIRE(same(rle_to_bitmap(rle), a));
    REQUIRE(runs_area(rle.counts) == static_cast<uint64_t>(cv::countNonZero(a)));
    std::vector<cv::Point> points;
    cv::findNonZero(a, points);
    const cv::Rect2d box = cv::boundingRect(points);
    REQUIRE(runs_box(rle.counts, size.height) == Box{box.x, box.y, box.width, box.height});

    std::vector<uint32_t> counts;
    REQUIRE(decompress_runs(compress_runs(rle.counts), counts));
    REQUIRE(counts == rle.counts);

    REQUIRE(merge(rle, bitmap_to_rle(b)) == bitmap_to_rle(a | b));
    REQUIRE(merge(rle, bitmap_to_rle(b), MergeOp::kIntersection) == bitmap_to_rle(a & b));
    REQUIRE(merge(rle, bitmap_to_rle(b), MergeOp::kDifference) == bitmap_to_rle(a > b));

    const uint64_t shared = cv::countNonZero(a & b);
    const int outside = cv::countNonZero(a > b);
    REQUIRE(shared_area(rle.counts, bitmap_to_rle(b).counts) == shared);
    REQUIRE(shared_area(rle.counts, bitmap_to_rle(b).counts, outside) == shared);

    const cv::Rect window(size.width / 3, size.height / 2, (size.width + 1) / 2,
                          (size.height + 1) / 2);
    REQUIRE(same(rle_to_bitmap(rle, window), a(window)));
    cv::Mat only_window = cv::Mat::zeros(size, CV_8UC1);
    a(window).copyTo(only_window(window));
    REQUIRE(bitmap_to_rle(a(window), window.tl(), size) == bitmap_to_rle(only_window));
  }
}

TEST_CASE("an overlap is given up once too much lies outside") {
  const std::vector<uint32_t> first{0, 3, 2, 4, 1};
  const std::vector<uint32_t> second{5, 5};
  CHECK(shared_area(first, second, 3) == 4);
  CHECK(shared_area(first, second, 2) == 0);
}

TEST_CASE("a boundary is what erosion takes away") {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    Random random{seed};
    const auto below = [&](int end) { return static_cast<int>(random.below(end)); };
    const cv::Size size{1 + below(500), 1 + below(500)};
    cv::Mat bitmap(size, CV_8UC1, cv::Scalar(below(2)));
    for (int i = below(12); i > 0; --i) {
      const cv::Point centre{below(size.width), below(size.height)};
      cv::circle(bitmap, centre, below(i % 2 == 0 ? 8 : 150), below(2), cv::FILLED);
    }
    const int depth = std::max(1, cvRound(0.02 * std::hypot(size.height, size.width)));
    cv::Mat inner;
    cv::erode(bitmap, inner, cv::Mat(), {-1, -1}, depth, cv::BORDER_CONSTANT, 0);
    REQUIRE(boundary_of(bitmap_to_rle(bitmap)) == bitmap_to_rle(bitmap - inner));
  }
  CHECK(boundary_of({5, 5, {0, 12, 0, 13}}) == boundary_of({5, 5, {0, 25}}));
}

TEST_CASE("text that is no compressed RLE adds no runs") {
  for (const char* text : {"5 5", "5p", "o", "@", "oooooooooooo0", "\xff", "PPPPPPP0", "PPPPPP4",
                           "P 0", "111N", "1111N"}) {
    std::vector<uint32_t> runs{7};
    CHECK_FALSE(decompress_runs(text, runs));
    CHECK(runs == std::vector<uint32_t>{7});
  }
}

TEST_CASE("runs of every length survive compression, and a fault anywhere is found") {
  for (uint64_t seed = 0; seed < 2000; ++seed) {
    Random random{seed};
    const uint64_t most_bits = 1 + random.below(32);
    std::vector<uint32_t> counts(random.below(60));
    for (uint32_t& count : counts) count = random.below(uint64_t{2} << random.below(most_bits));
    std::string text = compress_runs(counts);
    std::vector<uint32_t> back{7};
    REQUIRE(decompress_runs(text, back));
    REQUIRE(std::ranges::equal(Runs(back).subspan(1), counts));

    if (text.empty()) continue;
    text[random.below(text.size())] = "/p\x80\xff"[random.below(4)];
    REQUIRE_FALSE(decompress_runs(text, back));
    REQUIRE(back.size() == 1 + counts.size());
  }
}

TEST_CASE("a count below zero or beyond 32 bits is found anywhere") {
  std::vector<uint32_t> runs;
  for (size_t at = 3; at < 40; ++at) {
    std::string text(50, '0');
    CHECK_FALSE(decompress_runs(text.replace(at, 3, "O01"), runs));
  }
  const auto rising = [](int steps) {
    std::string text = "0";
    for (int i = 0; i < steps; ++i) text += "ooo?0";  // The object's run grows by 2^19 - 1.
    return text;
  };
  CHECK_FALSE(decompress_runs(rising(8193), runs));
  REQUIRE(decompress_runs(rising(8192), runs));
  CHECK(runs[runs.size() - 2] == UINT32_MAX - 8191);
}

TEST_CASE("the longest runs survive compression") {
  const std::vector<uint32_t> counts{0, 1U << 30U, 5, 1, 1U << 30U, 0};
  std::vector<uint32_t> back;
  REQUIRE(decompress_runs(compress_runs(counts), back));
  CHECK(back == counts);
}

}  // namespace
}  // namespace maskwright
