#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <maskwright/core/batch_layout.h>
#include <maskwright/data/rle.h>

namespace maskwright {

/// An object's mask, as a stretch of a pool of words that many objects share.
///
/// kPolygons: for each part its number of points, then x and y of each point as float bits.
/// kRuns:     the counts of an Rle of `height` by `width`.
struct Outline {
  uint64_t offset = 0;
  uint32_t words = 0;
  MaskKind kind = MaskKind::kNone;
  int32_t height = 0;  // kRuns only.
  int32_t width = 0;
};

using OutlinePool = std::vector<uint32_t>;

[[nodiscard]] inline std::span<const uint32_t> words_of(const Outline& outline,
                                                        const OutlinePool& pool) {
  return std::span(pool).subspan(outline.offset, outline.words);
}

[[nodiscard]] Outline append_outline(const Rle& rle, OutlinePool& pool);

/// parts: x0 y0 x1 y1 ... each.
[[nodiscard]] Outline append_outline(const std::vector<std::vector<float>>& parts,
                                     OutlinePool& pool);

/// The parts of a kPolygons outline: x0 y0 x1 y1 ... each.
[[nodiscard]] std::vector<std::vector<float>> polygons_of(const Outline& outline,
                                                          const OutlinePool& pool);

/// The mask on an image of `height` by `width`, as pycocotools makes it. kNone gives an empty mask,
/// and kRuns keeps its own size.
[[nodiscard]] Rle outline_to_rle(const Outline& outline, const OutlinePool& pool, int height,
                                 int width);

}  // namespace maskwright
