#include <algorithm>
#include <cmath>

#include <maskwright/data/masks/boundary.h>
#include <maskwright/data/masks/run_writer.h>
#include <maskwright/data/masks/runs.h>

// On runs alone, so that scoring does not wait for OpenCV's libraries to load.
namespace maskwright {
namespace {

/// Moves the top and the bottom of the object's every stretch in a column, by offsets in the
/// column-major image. The bottom moves no further than the top.
Rle moved(const Rle& mask, int64_t top, int64_t bottom) {
  const int64_t pixels = int64_t{mask.height} * mask.width;
  RunWriter writer;
  int64_t written = 0;
  int64_t at = 0;
  for (size_t i = 1; i < mask.counts.size(); i += 2) {
    at += mask.counts[i - 1];
    for (const int64_t end = at + mask.counts[i]; at < end;) {
      const int64_t from = std::max<int64_t>(at + top, 0);
      at = std::min(end, at - at % mask.height + mask.height);
      const int64_t to = std::min(at + bottom, pixels);
      if (from >= to) continue;
      writer.add(false, from - written);
      writer.add(true, to - from);
      written = to;
    }
  }
  writer.add(false, pixels - written);
  return {mask.height, mask.width, writer.take()};
}

/// The pixels whose neighbours up to `depth` steps away are all object.
Rle eroded(const Rle& mask, int depth) {
  // Moving by nothing joins the runs that an empty one parts.
  Rle inner = moved(moved(mask, 0, 0), depth, -depth);
  for (int reach = 0; reach < depth;) {
    const int columns = std::min(2 * reach + 1, depth - reach);
    const int64_t offset = int64_t{columns} * mask.height;
    const Rle sides =
        merge(moved(inner, offset, offset), moved(inner, -offset, -offset), MergeOp::kIntersection);
    inner = merge(inner, sides, MergeOp::kIntersection);
    reach += columns;
  }
  return inner;
}

}  // namespace

Rle boundary_of(const Rle& mask) {
  constexpr double kShare = 0.02;
  const Box box = runs_box(mask.counts, mask.height);
  // Halves go to the even number, as in the authors' Python.
  const int depth =
      std::max(1, static_cast<int>(std::nearbyint(kShare * std::hypot(mask.height, mask.width))));
  if (std::min(box.width, box.height) <= 2 * depth) return mask;
  return merge(mask, eroded(mask, depth), MergeOp::kDifference);
}

}  // namespace maskwright
