#pragma once

#include <cstdint>
#include <map>
#include <string>

#include <maskwright/core/array.h>
#include <maskwright/export/export.h>

namespace maskwright::exporting {

/// What rounding can explain at one precision.
struct Tolerance {
  float least_score;  // Near a tie, rounding decides; so only surer detections and pixels count.
  float iou;          // Partners overlap at least so much,
  float score;        // differ in score by no more than this,
  float mask;  // and in no more than this share of their masks, or of a further output's size.
  double detections;  // The share of the counted detections, by score, that may still disagree.
  double pixels;      // The same for the counted pixels of each class.
};

[[nodiscard]] Tolerance tolerance_for(DataType type);

/// How an export's predictions differ from its checkpoint's, over a few images.
class Comparison {
 public:
  explicit Comparison(DataType type) : tolerance_(tolerance_for(type)) {}

  /// Both are what Predictor::predict returns, of which the first image counts. Beside a map of
  /// labels, `reference` has each pixel's `confidence`. Detections are paired by class and overlap,
  /// since scores that are nearly equal may change places.
  void add(const Arrays& reference, const Arrays& other);

  [[nodiscard]] bool has_evidence() const { return counted_ > 0; }
  [[nodiscard]] bool has_enough() const;

  /// How the tolerance is passed; empty if it is not.
  [[nodiscard]] std::string fault() const;

  /// The largest differences.
  [[nodiscard]] std::string describe() const;

 private:
  struct Tally {
    double all = 0;
    double disagreeing = 0;
  };

  void add_detections(const Arrays& reference, const Arrays& other);
  void add_pixels(const Arrays& reference, const Arrays& other);
  void count(float score, bool agrees);

  Tolerance tolerance_;
  bool pixels_ = false;    // What is counted: pixels, or else detections.
  int64_t expected_ = 0;   // How many the reference has.
  int64_t unmatched_ = 0;  // Pixels of another class; detections, in either, with no partner.
  float box_ = 0;          // The largest differences between partners.
  float score_ = 0;
  float mask_ = 0;
  int64_t counted_ = 0;
  int64_t disagreeing_ = 0;
  Tally scores_;
  std::map<int, Tally> classes_;
};

}  // namespace maskwright::exporting
