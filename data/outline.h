#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <maskwright/data/dataset.h>

namespace maskwright {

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
