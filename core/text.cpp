#include <fmt/format.h>
#include <fmt/ranges.h>
#include <isa-l/crc.h>
#include <simdjson.h>

#include <algorithm>
#include <bit>

#include <maskwright/core/text.h>

namespace maskwright {
namespace {

/// Passes on the characters that `keep` takes. Each byte of the rest follows `mark`, in hex.
template <typename Keep>
std::string escaped(std::string_view text, std::string_view mark, const Keep& keep) {
  std::string result;
  while (!text.empty()) {
    const int length = std::max(1, std::countl_one(static_cast<uint8_t>(text[0])));
    const std::string_view character = text.substr(0, length);
    const bool kept = simdjson::validate_utf8(character) && keep(character);
    result += kept ? character : fmt::format("{}{:02X}", mark, static_cast<uint8_t>(text[0]));
    text.remove_prefix(kept ? character.size() : 1);
  }
  return result;
}

}  // namespace

std::string printable(std::string_view text) {
  return escaped(text, "\\x", [](std::string_view character) {
    const auto within = [&](const char* first, const char* last) {
      return character >= first && character <= last;
    };
    return character >= " " && !within("\x7f", "\xc2\x9f") &&
           !within("\xe2\x80\xa8", "\xe2\x80\xae") && !within("\xe2\x81\xa6", "\xe2\x81\xa9");
  });
}

std::string to_utf8(std::string_view text) {
  if (simdjson::validate_utf8(text)) return std::string(text);
  return escaped(text, "%", [](std::string_view /*character*/) { return true; });
}

uint32_t crc32_of(std::string_view bytes, uint32_t crc) {
  return crc32_gzip_refl(crc, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

std::string for_shell(std::vector<std::string> command) {
  constexpr const char* kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_=:/.,";
  for (std::string& word : command) {
    if (word.find_first_not_of(kPlain) == std::string::npos) continue;
    std::string quoted;
    for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
    word = "'" + quoted + "'";
  }
  return fmt::format("{}", fmt::join(command, " "));
}

}  // namespace maskwright
