#pragma once

#include <cstddef>
#include <string_view>

namespace maskwright {

/// Where a stretch of a JSON list or object ends.
struct JsonCut {
  enum class Reason { kFull, kClosed, kCutOff, kTooDeep };

  Reason reason = Reason::kCutOff;
  size_t end = 0;  // kFull: just past a record. Otherwise at the last bracket or the text's end.
  size_t records = 0;  // Lists and objects that were passed at the outermost level.
};

/// Follows strings and brackets, and checks nothing else, from `start` (between the values of a
/// list or object) to the first record that ends `length` or more bytes on, or to the closing
/// bracket.
[[nodiscard]] JsonCut cut_json(std::string_view text, size_t start, size_t length);

}  // namespace maskwright
