#include <opencv2/imgproc.hpp>

#include <array>
#include <set>

#include <maskwright/core/random.h>
#include <maskwright/data/check/near_copies.h>
#include <maskwright/data/sets/sides.h>
#include <maskwright/tests/support/catch.h>

namespace maskwright {
namespace {

using Past = ImageGroup::Past;

/// Single images with one class each.
std::vector<ImageGroup> random_groups(uint64_t seed, int count, int classes) {
  Random random{seed};
  std::vector<ImageGroup> groups;
  for (int i = 0; i < count; ++i) {
    const double skew = random.uniform();
    groups.push_back({random.uniform(), 1, {static_cast<int>(classes * skew * skew * skew)}});
  }
  return groups;
}

TEST_CASE("a split has every class on both sides where it can", "[split]") {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    const int count = 2 + static_cast<int>(seed % 60);
    const std::vector<ImageGroup> groups = random_groups(seed, count, 5);
    const std::vector<uint8_t> held = choose_sides(groups, 5, 0.2);
    std::array<std::array<int, 2>, 5> with{};
    for (int i = 0; i < count; ++i) ++with[groups[i].classes[0]][held[i]];
    for (const auto& [trained, scored] : with) {
      REQUIRE((trained > 0) == (trained + scored > 0));
      REQUIRE((scored > 0) == (trained + scored > 1));
    }
    if (count < 30) continue;
    const auto share = static_cast<double>(std::ranges::count(held, 1)) / count;
    REQUIRE(share >= 0.1);
    REQUIRE(share <= 0.5);
  }
}

TEST_CASE("added images move none of a large set, and none that a model has seen", "[split]") {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    const std::vector<uint8_t> before = choose_sides(random_groups(seed, 200, 2), 2, 0.2);
    const std::vector<uint8_t> after = choose_sides(random_groups(seed, 300, 2), 2, 0.2);
    REQUIRE(std::equal(before.begin(), before.end(), after.begin()));

    const std::vector<uint8_t> first = choose_sides(random_groups(seed, 6, 1), 1, 0.2);
    std::vector<ImageGroup> grown = random_groups(seed, 12, 1);
    for (size_t i = 0; i < first.size(); ++i)
      grown[i].past = first[i] != 0 ? Past::kHeldOut : Past::kTrained;
    REQUIRE(std::equal(first.begin(), first.end(), choose_sides(grown, 1, 0.2).begin()));
  }
}

TEST_CASE("a group with most of the images is trained on", "[split]") {
  CHECK(choose_sides({{0.01, 80, {0}}, {0.9, 5, {0}}, {0.5, 15, {0}}}, 1, 0.2) ==
        std::vector<uint8_t>{0, 0, 1});
  CHECK(choose_sides({{0.01, 9, {0}}}, 1, 0.2) == std::vector<uint8_t>{0});
}

/// A plain field with three specks, as under a microscope.
Fingerprint specks(uint64_t seed, int noise) {
  Random random{seed};
  cv::Mat image(32, 32, CV_8UC1, cv::Scalar(60));
  for (int i = 0; i < 3; ++i) {
    const cv::Point centre(2 + static_cast<int>(random.below(28)),
                           2 + static_cast<int>(random.below(28)));
    cv::circle(image, centre, 2, cv::Scalar(random.uniform(150, 250)), cv::FILLED);
  }
  for (int i = 0; i < 30 * noise; ++i) image.data[random.below(image.total())] += 3;
  return fingerprint(image);
}

TEST_CASE("copies are found among more images than can be tried in pairs", "[split]") {
  constexpr int kOriginals = 3000;
  constexpr int kCopies = 1000;
  std::vector<Fingerprint> originals;
  std::vector<Fingerprint> copies;
  for (int i = 0; i < kOriginals; ++i) originals.push_back(specks(i, 0));
  for (int i = 0; i < kCopies; ++i) copies.push_back(specks(i, 1));

  const std::vector<int32_t> found = find_look_alikes(copies, originals);
  originals.insert(originals.end(), copies.begin(), copies.end());
  const std::vector<int32_t> groups = group_near_copies(originals, std::array{0.02}).front();
  for (int i = 0; i < kCopies; ++i) {
    REQUIRE(found[i] == i);
    REQUIRE(groups[kOriginals + i] == groups[i]);
  }
  CHECK(std::set(groups.begin(), groups.end()).size() == kOriginals);
}

}  // namespace
}  // namespace maskwright
