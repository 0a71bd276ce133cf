#include <fmt/format.h>
#include <opencv2/core.hpp>

#include <cmath>
#include <span>

#include <maskwright/export/onnx/compare.h>

namespace maskwright::exporting {
namespace {

constexpr float kPartnerIou = 0.7F;

/// The numbers of one detection in [N, D, ...].
std::span<const float> entry(const Array& array, int64_t index) {
  const size_t length = array.size() / (array.shape[0] * array.shape[1]);
  return array.as<const float>().subspan(index * length, length);
}

float iou(std::span<const float> a, std::span<const float> b) {
  const cv::Rect2f first(cv::Point2f(a[0], a[1]), cv::Point2f(a[2], a[3]));
  const cv::Rect2f second(cv::Point2f(b[0], b[1]), cv::Point2f(b[2], b[3]));
  const float shared = (first & second).area();
  return shared / (first.area() + second.area() - shared);
}

/// Raises `largest` to the largest difference; a NaN stays.
void widen(float& largest, std::span<const float> a, std::span<const float> b) {
  for (size_t i = 0; i < a.size(); ++i) {
    const float gap = std::abs(a[i] - b[i]);
    if (gap > largest || std::isnan(gap)) largest = gap;
  }
}

Difference compare_detections(const Arrays& reference, const Arrays& other) {
  const int64_t slots = reference.at("labels").shape[1];
  const auto labels = reference.at("labels").as<int32_t>().first(slots);
  const auto other_labels = other.at("labels").as<int32_t>().first(slots);
  std::vector<int32_t> unpaired(other_labels.begin(), other_labels.end());
  Difference difference;
  for (int64_t i = 0; i < slots && labels[i] != 0; ++i) {
    ++difference.expected;
    int64_t partner = -1;
    float best = kPartnerIou;
    for (int64_t j = 0; j < slots; ++j) {
      if (unpaired[j] != labels[i]) continue;
      const float overlap = iou(entry(reference.at("boxes"), i), entry(other.at("boxes"), j));
      if (overlap > best) std::tie(best, partner) = std::pair(overlap, j);
    }
    if (partner < 0) {
      ++difference.unmatched;
      continue;
    }
    unpaired[partner] = 0;
    const auto measure = [&](float& largest, const std::string& name) {
      widen(largest, entry(reference.at(name), i), entry(other.at(name), partner));
    };
    measure(difference.box, "boxes");
    measure(difference.score, "scores");
    if (reference.contains("masks")) measure(difference.mask, "masks");
  }
  difference.unmatched += slots - std::ranges::count(unpaired, 0);
  return difference;
}

}  // namespace

Difference compare(const Arrays& reference, const Arrays& other) {
  if (reference.contains("boxes")) return compare_detections(reference, other);
  const Array& labels = reference.at("labels");
  const auto ours = labels.as<uint8_t>();
  const auto theirs = other.at("labels").as<uint8_t>();
  Difference difference{.pixels = true, .expected = labels.shape[1] * labels.shape[2]};
  for (int64_t i = 0; i < difference.expected; ++i) {
    if (ours[i] != theirs[i]) ++difference.unmatched;
  }
  return difference;
}

std::string describe(const Difference& d) {
  if (d.pixels) return fmt::format("{} of {} pixels have another class", d.unmatched, d.expected);
  if (d.expected + d.unmatched == 0) return "neither finds anything";
  return fmt::format(
      "boxes {:.2g} px, scores {:.2g}, mask logits {:.2g}; {} detections, {} without a partner",
      d.box, d.score, d.mask, d.expected, d.unmatched);
}

}  // namespace maskwright::exporting
