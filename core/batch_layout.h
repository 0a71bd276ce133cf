#pragma once

#include <cstdint>

/// The arrays of a batch: what the loader writes and the tasks read. N images, G object slots.
///
/// Every task:
///   images        uint8 [N, H, W, C]  RGB or grey, black where no image lies. With a
///                                     `data.pixel_range` it is float32, of that range as 0 to 255
///   keys          int64 [N]           seeds the draws for an image; made of the run's seed, the
///                                     step and the image's place in the global batch
/// Mask R-CNN:
///   boxes         float32 [N, G, 4]   x1 y1 x2 y2 in pixels of `images`; unused slots are zero
///   labels        int32 [N, G]        1..K; kCrowdLabel; 0 in unused slots, which come last
///   mask_headers  int32 [N, G, 9]     one MaskHeader a slot
///   mask_words    int32 [capacity]    all outlines; the capacity is a power of two, 2^16 or more
///   attributes    float32 [N, G, A]   what `data.attributes` names, if anything; NaN where unknown
/// UNet:
///   labels        uint8 [N, H, W]     0..K-1, or kIgnoreLabel
namespace maskwright {

/// A crowd region: never a target, and what it covers is not taken as background.
inline constexpr int32_t kCrowdLabel = -1;
inline constexpr uint8_t kIgnoreLabel = 255;

enum class MaskKind : int32_t { kNone = 0, kPolygons = 1, kRuns = 2 };

/// Where one object's outline lies in `mask_words`, and how the batch's pixels map onto it.
///
/// kPolygons: for each part its number of points, then x and y of each point as float bits. The
///            object is the union of its parts.
/// kRuns:     the running totals of a COCO RLE (column-major, starting with a run of zeros) over a
///            grid of `height` by `width`. Outside the grid there is no object.
struct MaskHeader {
  MaskKind kind = MaskKind::kNone;
  int32_t offset = 0;  // The first word.
  int32_t words = 0;
  int32_t height = 0;
  int32_t width = 0;
  // outline x = batch x * scale_x + shift_x, where pixel i spans [i, i + 1). A flip is negative.
  float scale_x = 1;
  float shift_x = 0;
  float scale_y = 1;
  float shift_y = 0;
};

inline constexpr int64_t kMaskHeaderWords = sizeof(MaskHeader) / sizeof(int32_t);

}  // namespace maskwright
