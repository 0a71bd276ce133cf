#pragma once

#include <cstdint>
#include <mutex>
#include <vector>

#include <maskwright/data/dataset.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/eval/score.h>

// Scoring has two stages. Each detection is first measured against the objects of its image and
// class, which needs no other detection: so it is done as a file is parsed or a model runs, and
// boxes and masks need not be kept. Ranking and matching then work on these small records alone.
namespace maskwright {

enum class Compared : uint8_t { kBoxes, kMasks, kBoundaries };

/// An object that a detection may match: their IoU is at least 0.5.
struct Overlap {
  uint32_t object = 0;  // An index into Dataset::objects.
  uint8_t steps = 0;    // How many of the IoU steps it reaches; 0 ends a detection's list.
  Compared compared = Compared::kBoxes;
};

inline constexpr uint32_t kNoOverlaps = UINT32_MAX;

struct Measurement {
  double score = 0;
  int32_t image = 0;
  int32_t category = 0;
  uint32_t overlaps = kNoOverlaps;  // Where its list starts, which is in order of preference.
  uint8_t sizes = 0;                // As `sizes_of` gives.
};

/// Some detections in their order. One thread fills it.
struct Measurements {
  std::vector<Measurement> detections;
  std::vector<Overlap> overlaps;

  void shrink_to_fit() {
    detections.shrink_to_fit();
    overlaps.shrink_to_fit();
  }
};

/// One bit for each of COCO's ranges that holds an area: all, small, medium, large.
[[nodiscard]] uint8_t sizes_of(double area);

/// The ranges in which an object counts. A crowd counts in none, nor for masks an object without.
[[nodiscard]] uint8_t sizes_of(const Object& object, bool of_masks);

struct MaskView {
  Runs runs;
  cv::Size size;
};

/// Any thread may call it. `truth` must outlive it.
class Measurer {
 public:
  Measurer(const Dataset& truth, const ScoreOptions& options);

  /// `mask` stands for the detection's own, and has no runs if there is none. All masks on one
  /// image have one size.
  void add(const Detection& detection, const MaskView& mask, Measurements& into) const;
  void add(const Detection& detection, Measurements& into) const;

 private:
  /// What bounds the overlap of two masks without a walk through both.
  struct Extent {
    uint64_t area = 0;
    uint64_t first = 0;  // Offsets in the column-major image; every object pixel lies between.
    uint64_t end = 0;
  };
  struct TruthMask {
    std::once_flag made;
    std::vector<uint32_t> runs;
    Extent extent;
    std::once_flag outlined;
    std::vector<uint32_t> boundary;
  };

  static Extent extent_of(const MaskView& mask);
  double mask_overlap(const MaskView& mask, const Extent& extent, uint32_t object) const;

  /// Call it after `mask_overlap`.
  double boundary_overlap(const Rle& boundary, uint32_t object) const;

  const Dataset& truth_;
  ScoreOptions options_;
  mutable std::vector<TruthMask> masks_;  // Each is made when first needed.
};

/// The second stage. Only the first `images` of `truth` count, and no detection lies on another.
[[nodiscard]] CocoScores score(const Dataset& truth, size_t images,
                               const std::vector<Measurements>& parts, const ScoreOptions& options);

/// Both stages, on all cores.
[[nodiscard]] CocoScores score(const Dataset& truth, size_t images, const Detections& detections,
                               const ScoreOptions& options);

}  // namespace maskwright
