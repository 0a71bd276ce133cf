#include <fmt/format.h>
#include <opencv2/core.hpp>

#include <cmath>
#include <span>

#include <maskwright/export/onnx/compare.h>

namespace maskwright::exporting {
namespace {

constexpr float kPartnerIou = 0.5F;
constexpr int64_t kEnoughDetections = 8;
constexpr double kEnoughPixels = 200;  // Of one class.
constexpr float kClearLogit = 0.1F;
constexpr float kSureLogit = 8;  // A probability tells larger ones only roughly.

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

/// Raises `largest` to the largest difference within `limit` either way; a NaN stays.
void widen(float& largest, std::span<const float> a, std::span<const float> b,
           float limit = INFINITY) {
  for (size_t i = 0; i < a.size(); ++i) {
    const float gap = std::abs(std::clamp(a[i], -limit, limit) - std::clamp(b[i], -limit, limit));
    if (gap > largest || std::isnan(gap)) largest = gap;
  }
}

/// The share of cells that one mask clearly has and the other does not.
float changed_share(std::span<const float> a, std::span<const float> b) {
  size_t changed = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    changed += (a[i] > 0) != (b[i] > 0) && !(std::abs(a[i] - b[i]) < kClearLogit) ? 1 : 0;
  }
  return static_cast<float>(changed) / static_cast<float>(a.size());
}

}  // namespace

Tolerance tolerance_for(DataType type) {
  if (type == DataType::kFp32) return {0, 0.98F, 0.005F, 0.005F, 0.2, 0.005};
  if (type == DataType::kFp16) return {0.6F, 0.8F, 0.1F, 0.1F, 0.25, 0.02};
  return {0.7F, 0.7F, 0.25F, 0.2F, 1.0 / 3, 0.1};
}

void Comparison::add(const Arrays& reference, const Arrays& other) {
  pixels_ = !reference.contains("boxes");
  pixels_ ? add_pixels(reference, other) : add_detections(reference, other);
}

void Comparison::count(float score, bool agrees) {
  if (score < tolerance_.least_score) return;
  const double weight = std::isnan(score) ? 1 : score;
  ++counted_;
  scores_.all += weight;
  if (agrees) return;
  ++disagreeing_;
  scores_.disagreeing += weight;
}

void Comparison::add_detections(const Arrays& reference, const Arrays& other) {
  const int64_t slots = reference.at("labels").shape[1];
  const auto labels = reference.at("labels").as<int32_t>().first(slots);
  const auto scores = reference.at("scores").as<float>();
  const auto other_labels = other.at("labels").as<int32_t>().first(slots);
  const auto other_scores = other.at("scores").as<float>();
  std::vector<int32_t> unpaired(other_labels.begin(), other_labels.end());
  for (int64_t i = 0; i < slots && labels[i] != 0; ++i) {
    ++expected_;
    int64_t partner = -1;
    float best = kPartnerIou;
    for (int64_t j = 0; j < slots; ++j) {
      if (unpaired[j] != labels[i]) continue;
      const float overlap = iou(entry(reference.at("boxes"), i), entry(other.at("boxes"), j));
      if (overlap > best) std::tie(best, partner) = std::pair(overlap, j);
    }
    if (partner < 0) {
      ++unmatched_;
      count(scores[i], false);
      continue;
    }
    unpaired[partner] = 0;
    const auto both = [&](const std::string& name) {
      return std::pair(entry(reference.at(name), i), entry(other.at(name), partner));
    };
    widen(box_, both("boxes").first, both("boxes").second);
    widen(score_, both("scores").first, both("scores").second);
    bool agrees =
        best >= tolerance_.iou && std::abs(scores[i] - other_scores[partner]) <= tolerance_.score;
    if (reference.contains("masks")) {
      const auto [ours, theirs] = both("masks");
      widen(mask_, ours, theirs, kSureLogit);
      agrees = agrees && changed_share(ours, theirs) <= tolerance_.mask;
    }
    for (const auto& [name, array] : reference) {
      if (name == "boxes" || name == "scores" || name == "labels" || name == "masks") continue;
      const auto [ours, theirs] = both(name);
      agrees = agrees && std::ranges::equal(ours, theirs, [&](float a, float b) {
                 return std::abs(a - b) <= tolerance_.mask * std::max(std::abs(a), 1.0F);
               });
    }
    count(std::max(scores[i], other_scores[partner]), agrees);
  }
  for (int64_t j = 0; j < slots; ++j) {
    if (unpaired[j] == 0) continue;
    ++unmatched_;
    count(other_scores[j], false);
  }
}

void Comparison::add_pixels(const Arrays& reference, const Arrays& other) {
  constexpr float kAboveTie = 0.501F;
  const auto ours = reference.at("labels").as<uint8_t>();
  const auto theirs = other.at("labels").as<uint8_t>();
  const auto confidence = reference.at("confidence").as<float>();
  expected_ += std::ssize(confidence);
  for (size_t i = 0; i < confidence.size(); ++i) {
    const int differs = ours[i] != theirs[i] ? 1 : 0;
    unmatched_ += differs;
    if (confidence[i] < std::max(tolerance_.least_score, kAboveTie)) continue;
    Tally& tally = classes_[ours[i]];
    ++counted_;
    ++tally.all;
    tally.disagreeing += differs;
  }
}

bool Comparison::has_enough() const {
  if (!pixels_) return counted_ >= kEnoughDetections;
  return std::ranges::count_if(classes_,
                               [](const auto& one) { return one.second.all >= kEnoughPixels; }) > 1;
}

std::string Comparison::fault() const {
  for (const auto& [label, tally] : classes_) {
    if (tally.disagreeing <= tolerance_.pixels * std::max(tally.all, kEnoughPixels)) continue;
    return fmt::format("{:.0f} of {:.0f} clear pixels of class {} have another class",
                       tally.disagreeing, tally.all, label);
  }
  // With fewer bits, one of two boxes that nearly tie may win in the other's place.
  const int64_t excused = tolerance_.least_score > 0 ? 1 : 0;
  if (disagreeing_ <= excused || scores_.disagreeing <= tolerance_.detections * scores_.all)
    return {};
  return fmt::format("{} of {} detections disagree", disagreeing_, counted_);
}

std::string Comparison::describe() const {
  if (pixels_) return fmt::format("{} of {} pixels have another class", unmatched_, expected_);
  if (expected_ + unmatched_ == 0) return "neither finds anything";
  return fmt::format(
      "boxes {:.2g} px, scores {:.2g}, mask logits {:.2g}; {} detections, {} without a partner",
      box_, score_, mask_, expected_, unmatched_);
}

}  // namespace maskwright::exporting
