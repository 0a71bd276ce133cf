#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include <maskwright/data/masks/rle.h>

// Results in the form that COCO prescribes are read straight from their text, in about half the
// time that the JSON parser takes. Nothing is reported: all else is left to that parser.
namespace maskwright {

struct PlainResult {
  struct Mask {
    int64_t height = 0;
    int64_t width = 0;
    std::string_view counts;  // Not checked. Valid until the next result is read.
  };

  int64_t image_id = 0;
  int64_t category_id = 0;
  double score = 0;
  std::optional<Box> box;
  std::optional<Mask> mask;
};

/// Reads the first of some records with commas between them, and removes it from `text`. False
/// unless it has whole numbers as ids, a score, and a bbox or a compressed RLE or both, and no
/// more.
[[nodiscard]] bool read_plain_result(std::string_view& text, PlainResult& result);

}  // namespace maskwright
