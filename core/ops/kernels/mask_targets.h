#pragma once

#include <cstring>

#include <maskwright/core/batch_layout.h>
#include <maskwright/core/ops/kernels/box.h>

namespace maskwright::kernels {

/// For each cell of each box, whether its centre lies in the box's object.
struct MaskTargets {
  int64_t count;  // N * boxes_per_image * size * size
  int boxes_per_image;
  int size;
  int slots;
  const Box* boxes;
  const int32_t* objects;  // Slots; -1 gives zeros.
  const MaskHeader* headers;
  const int32_t* words;
  float* targets;
  bool* valid;  // For each box: it has an object, and that has an outline.

  MASKWRIGHT_INLINE void item(int i) const {
    int index = i;
    const int column = peel(index, size);
    const int row = peel(index, size);
    MaskHeader header;
    if (objects[index] >= 0) header = headers[index / boxes_per_image * slots + objects[index]];
    if (row == 0 && column == 0) valid[index] = header.kind != MaskKind::kNone;

    const Box box = boxes[index];
    const auto cells = static_cast<float>(size);
    const float x = box.x1 + (static_cast<float>(column) + 0.5F) * box.width() / cells;
    const float y = box.y1 + (static_cast<float>(row) + 0.5F) * box.height() / cells;
    const float u = x * header.scale_x + header.shift_x;
    const float v = y * header.scale_y + header.shift_y;
    const bool inside = (header.kind == MaskKind::kPolygons && in_polygons(header, u, v)) ||
                        (header.kind == MaskKind::kRuns && in_runs(header, u, v));
    targets[i] = inside ? 1.0F : 0.0F;
  }

  [[nodiscard]] MASKWRIGHT_INLINE float coordinate(int word) const {
    const int32_t bits = words[word];
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
  }

  // Inside a part, a ray to the right crosses an odd number of its edges.
  [[nodiscard]] MASKWRIGHT_INLINE bool in_polygons(const MaskHeader& header, float x,
                                                   float y) const {
    for (int part = header.offset; part < header.offset + header.words;) {
      const int end = part + 1 + 2 * words[part];
      float from_x = coordinate(end - 2);
      float from_y = coordinate(end - 1);
      bool odd = false;
      for (int point = part + 1; point < end; point += 2) {
        const float to_x = coordinate(point);
        const float to_y = coordinate(point + 1);
        if ((from_y > y) != (to_y > y) &&
            x < from_x + (y - from_y) * (to_x - from_x) / (to_y - from_y)) {
          odd = !odd;
        }
        from_x = to_x;
        from_y = to_y;
      }
      if (odd) return true;
      part = end;
    }
    return false;
  }

  // A pixel is set if an odd number of runs end at or before it.
  [[nodiscard]] MASKWRIGHT_INLINE float pixel(const MaskHeader& header, int x, int y) const {
    if (x < 0 || y < 0 || x >= header.width || y >= header.height) return 0;
    const int position = x * header.height + y;
    int ended = 0;
    for (int limit = header.words; ended < limit;) {
      const int middle = (ended + limit) / 2;
      if (words[header.offset + middle] <= position) {
        ended = middle + 1;
      } else {
        limit = middle;
      }
    }
    return ended < header.words && ended % 2 == 1 ? 1.0F : 0.0F;
  }

  // Interpolating smooths the staircase where a cell is smaller than a pixel.
  [[nodiscard]] MASKWRIGHT_INLINE bool in_runs(const MaskHeader& header, float x, float y) const {
    const float left = floorf(x - 0.5F);
    const float top = floorf(y - 0.5F);
    const float across = x - 0.5F - left;
    const float down = y - 0.5F - top;
    const int column = static_cast<int>(left);
    const int row = static_cast<int>(top);
    const float upper =
        (1 - across) * pixel(header, column, row) + across * pixel(header, column + 1, row);
    const float lower =
        (1 - across) * pixel(header, column, row + 1) + across * pixel(header, column + 1, row + 1);
    return (1 - down) * upper + down * lower >= 0.5F;
  }
};

}  // namespace maskwright::kernels
