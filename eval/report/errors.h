#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include <maskwright/data/dataset.h>
#include <maskwright/runtime/detections.h>

/// Why a detector's AP at IoU 0.5 is not 1, after TIDE (Bolya and others, 2020).
namespace maskwright::report {

/// What became of a detection. One that is not correct is of the first kind that fits.
enum class Outcome : uint8_t {
  kDuplicate,   // It would be correct, but a better one took its object.
  kMask,        // Its box fits an object of its class, but its mask does not.
  kClass,       // Its box fits an object of another class.
  kLocation,    // Its box overlaps an object of its class, by an IoU from 0.1 to 0.5.
  kBackground,  // None of these.
  kMissed,      // Of an object: no detection is correct for it, or of the kinds that aim at it.
  kCorrect,
  kIgnored,  // It lies in a crowd of its class.
};
inline constexpr size_t kErrorKinds = 6;

struct Verdict {
  double score = 0;
  int32_t image = 0;
  int32_t category = 0;
  int32_t object = -1;  // The index in Dataset::objects of what it found or aimed at.
  Outcome outcome = Outcome::kBackground;
  size_t detection = 0;  // Its index in what `match` was given.
};

struct Matching {
  std::vector<Verdict> verdicts;  // Best first, without the ignored ones.
  std::vector<int32_t> objects;   // The indices of all that there is to find: no crowds.
};

/// Matches as COCO does at IoU 0.5, by masks or by boxes, on the first `images` images.
[[nodiscard]] Matching match(const Dataset& dataset, const Detections& detections, size_t images,
                             bool by_mask);

struct ErrorCosts {
  double ap50 = 0;
  /// By Outcome: what `ap50` gains if that kind of error alone is mended. They do not add up.
  std::array<double, kErrorKinds> gains{};
  int64_t missed = 0;
};

[[nodiscard]] ErrorCosts error_costs(const Matching& matching, const Dataset& dataset);

}  // namespace maskwright::report
