#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <numeric>
#include <tuple>
#include <utility>

#include <maskwright/core/spec/value.h>

namespace maskwright::spec_detail {
namespace {

bool is_plain(std::string_view text) {
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  if (text.empty() || !(is_letter(text[0]) || text[0] == '/')) return false;
  if (to_bool(text).has_value() || lower_case(text) == "null") return false;
  return std::all_of(text.begin(), text.end(), [&](char c) {
    return is_letter(c) || (c >= '0' && c <= '9') || c == '_' || c == '.' || c == '/' || c == '-';
  });
}

/// The code point and the length of the first character, if YAML forbids it or takes it for a line
/// break. The length is 0 for any other.
std::pair<unsigned, size_t> unprintable(std::string_view text) {
  const auto byte = [&](size_t i) { return i < text.size() ? static_cast<uint8_t>(text[i]) : 0U; };
  if (byte(0) < 0x20 || byte(0) == 0x7f) return {byte(0), 1};
  if (byte(0) == 0xc2 && byte(1) >= 0x80 && byte(1) < 0xa0) return {byte(1), 2};
  for (const auto& [code, bytes] : {std::pair{0x2028U, "\u2028"},
                                    {0x2029U, "\u2029"},
                                    {0xfeffU, "\ufeff"},
                                    {0xfffeU, "\xef\xbf\xbe"},
                                    {0xffffU, "\xef\xbf\xbf"}}) {
    if (text.starts_with(bytes)) return {code, 3};
  }
  return {0, 0};
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  for (const char c : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t best =
          std::min({row[j] + 1, row[j - 1] + 1, diagonal + (c == b[j - 1] ? 0 : 1)});
      diagonal = std::exchange(row[j], best);
    }
  }
  return row.back();
}

std::string_view last_part(std::string_view name) { return name.substr(name.rfind('.') + 1); }

/// Whether `short_name` is the initials of `name`, as lr is of learning_rate, or a part of it.
bool abbreviates(std::string_view short_name, std::string_view name) {
  std::string initials;
  for (size_t i = 0; i < name.size(); ++i) {
    if (i == 0 || name[i - 1] == '_') initials += name[i];
  }
  return short_name.size() < 4 ? short_name == initials
                               : name.find(short_name) != std::string_view::npos;
}

}  // namespace

std::string yaml_string(std::string_view text) {
  if (is_plain(text)) return std::string(text);
  std::string quoted = "\"";
  while (!text.empty()) {
    const auto [code, length] = unprintable(text);
    if (text[0] == '"' || text[0] == '\\') quoted += '\\';
    quoted += length > 0 ? fmt::format("\\u{:04x}", code) : std::string(1, text[0]);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return quoted + '"';
}

std::string yaml_number(double number) {
  std::string text = fmt::format("{}", number);
  // YAML 1.1 takes 1e-05 for a string.
  const size_t exponent = text.find('e');
  if (exponent != std::string::npos && text.find('.') == std::string::npos) {
    text.insert(exponent, ".0");
  }
  return text;
}

std::optional<double> to_number(std::string_view text) {
  std::string digits(text.starts_with('+') ? text.substr(1) : text);
  std::erase(digits, '_');
  double number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (error != std::errc() || end != digits.data() + digits.size() || !std::isfinite(number)) {
    return std::nullopt;
  }
  return number;
}

std::optional<bool> to_bool(std::string_view text) {
  const std::string word = lower_case(text);
  for (const char* yes : {"true", "yes", "on", "y", "t", "1"}) {
    if (word == yes) return true;
  }
  for (const char* no : {"false", "no", "off", "n", "f", "0"}) {
    if (word == no) return false;
  }
  return std::nullopt;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::string_view without_bom(std::string_view text) {
  return text.starts_with("\ufeff") ? text.substr(3) : text;
}

std::string nearest_name(std::string_view name, const std::vector<std::string>& names) {
  const std::string wanted = lower_case(name.substr(0, 200));
  const auto cost = [&](const std::string& known) {
    const size_t whole = edit_distance(wanted, known);
    const std::string_view word = last_part(wanted);
    const bool same_section = known.starts_with(wanted.substr(0, wanted.size() - word.size())) &&
                              known.size() - last_part(known).size() == wanted.size() - word.size();
    size_t moved = 2 + edit_distance(word, last_part(known));
    if (word != last_part(known) && abbreviates(word, last_part(known)))
      moved = same_section ? 1 : 3;
    return std::tuple(std::min(whole, moved), moved, whole);
  };
  return *std::min_element(names.begin(), names.end(),
                           [&](const auto& a, const auto& b) { return cost(a) < cost(b); });
}

}  // namespace maskwright::spec_detail
