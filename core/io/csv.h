#pragma once

#include <string>
#include <string_view>

namespace maskwright {

/// Without it, Excel takes UTF-8 for the machine's own encoding.
inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

/// Text as a cell of RFC 4180, in UTF-8. What a spreadsheet would take for a formula gets an
/// apostrophe in front.
[[nodiscard]] std::string csv_text(std::string_view text);

/// Seven digits, and all of a whole part that is longer.
[[nodiscard]] std::string csv_number(double number);

}  // namespace maskwright
