#pragma once

#include <string>

#include <maskwright/core/array.h>

namespace maskwright::exporting {

/// How two predictions differ on their first image.
struct Difference {
  bool pixels = false;    // What is counted: pixels, or else detections.
  int64_t expected = 0;   // How many the reference has.
  int64_t unmatched = 0;  // Pixels of another class; detections, in either, with no partner.
  float box = 0;          // The largest differences between partners.
  float score = 0;
  float mask = 0;
};

/// Both are what Predictor::predict returns. Detections are paired by class and overlap, since
/// scores that are nearly equal may change places.
[[nodiscard]] Difference compare(const Arrays& reference, const Arrays& other);

[[nodiscard]] std::string describe(const Difference& difference);

}  // namespace maskwright::exporting
