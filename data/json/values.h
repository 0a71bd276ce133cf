#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include <maskwright/core/category.h>
#include <maskwright/data/json/file.h>
#include <maskwright/data/outline.h>

// The values of COCO files, in every spelling that tools give them.
namespace maskwright {

/// A finite number, perhaps between spaces.
[[nodiscard]] std::optional<double> parse_number(std::string_view text);

/// A finite number from 12.5 or "12.5".
[[nodiscard]] std::optional<double> json_number(Json value);

/// From 7, 7.0, "7" or any other string.
[[nodiscard]] std::optional<Id> json_id(Json value);

/// From true, false, 0, 1 or one of them in quotes.
[[nodiscard]] std::optional<bool> json_flag(Json value);

/// From a list of four numbers.
[[nodiscard]] std::optional<Box> json_box(Json value);

/// The value as a message shows it, shortened.
[[nodiscard]] std::string json_excerpt(Json value);

struct Segmentation {
  Outline outline;        // kNone for null, [] or only dropped parts.
  int dropped_parts = 0;  // Polygons of under three points.
  std::string problem;    // If not empty, what is wrong, worded to follow "annotation 7 ".
};

/// Appends polygons (nested, flat or as pairs of x and y) or RLE (with a list or a string of
/// counts) to `pool`.
[[nodiscard]] Segmentation json_segmentation(Json value, OutlinePool& pool);

/// Finds the position of an image or a category by its id. Any thread may call `find`.
class IdIndex {
 public:
  /// It has room for so many ids, and grows if there are more.
  explicit IdIndex(size_t expected = 128);

  /// False if the id is there already. `index` is not negative.
  bool add(const Id& id, int32_t index);

  /// -1 if unknown.
  [[nodiscard]] int32_t find(const Id& id) const;
  [[nodiscard]] int32_t find(Json value) const;
  [[nodiscard]] int32_t find(int64_t number) const;

 private:
  struct Slot {
    int64_t number = 0;
    int32_t index = -1;
  };

  /// The slot that holds the number, or else the free one where it belongs.
  [[nodiscard]] size_t slot_of(int64_t number) const;

  std::unordered_map<std::string, int32_t> by_text_;
  // A hash table of a power of two slots, at most half of them in use.
  std::vector<Slot> by_number_;
  size_t numbers_ = 0;
};

}  // namespace maskwright
