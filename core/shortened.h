#pragma once

#include <cstdint>
#include <string>

namespace maskwright {

/// The first so many characters of UTF-8 text, with three dots if it has more.
[[nodiscard]] inline std::string shortened(const std::string& text, size_t characters) {
  size_t seen = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool starts_character = (static_cast<uint8_t>(text[i]) & 0xC0U) != 0x80U;
    if (starts_character && ++seen > characters) return text.substr(0, i) + "...";
  }
  return text;
}

}  // namespace maskwright
