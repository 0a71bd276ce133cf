#include <fmt/compile.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include <maskwright/core/io/json_writer.h>
#include <maskwright/core/text.h>

namespace maskwright {
namespace {

void append_escaped(std::string& json, std::string_view text) {
  constexpr std::string_view kSpecial = "\"\\\b\f\n\r\t";
  constexpr std::string_view kLetters = "\"\\bfnrt";
  size_t start = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<uint8_t>(text[i]);
    if (byte >= ' ' && byte != '"' && byte != '\\') continue;
    json.append(text, start, i - start).push_back('\\');
    start = i + 1;
    if (const size_t special = kSpecial.find(text[i]); special != std::string_view::npos) {
      json += kLetters[special];
    } else {
      json += fmt::format("u{:04x}", byte);
    }
  }
  json.append(text, start);
}

bool is_whole_number(std::string_view text) {
  if (text.starts_with('-')) text.remove_prefix(1);
  return !text.empty() && (text[0] != '0' || text.size() == 1) &&
         std::ranges::all_of(text, [](char c) { return c >= '0' && c <= '9'; });
}

}  // namespace

JsonWriter& JsonWriter::open(char opener, char closer, JsonLayout layout) {
  separate();
  text_ += opener;
  levels_.push_back({closer, layout});
  return *this;
}

JsonWriter& JsonWriter::end() {
  const Level level = levels_.back();
  levels_.pop_back();
  if (level.layout == JsonLayout::kLines && !level.empty) break_line();
  text_ += level.closer;
  return *this;
}

JsonWriter& JsonWriter::key(std::string_view name) {
  scalar(name);
  text_ += ':';
  if (style_.spaced) text_ += ' ';
  after_key_ = true;
  return *this;
}

void JsonWriter::separate() {
  if (std::exchange(after_key_, false) || levels_.empty()) return;
  Level& level = levels_.back();
  const bool first = std::exchange(level.empty, false);
  if (!first) text_ += ',';
  if (level.layout == JsonLayout::kLines || (level.layout == JsonLayout::kRows && !first)) {
    break_line();
  } else if (!first && style_.spaced) {
    text_ += ' ';
  }
}

void JsonWriter::break_line() { text_.append(1, '\n').append(levels_.size() * style_.indent, ' '); }

JsonWriter& JsonWriter::literal(std::string_view json) {
  separate();
  text_ += json;
  return *this;
}

JsonWriter& JsonWriter::scalar(std::string_view text) {
  separate();
  text_ += '"';
  uint8_t bits = 0;
  for (const char c : text) bits |= static_cast<uint8_t>(c);
  if (bits < 0x80) {
    append_escaped(text_, text);
  } else {
    append_escaped(text_, to_utf8(text));
  }
  text_ += '"';
  return *this;
}

JsonWriter& JsonWriter::scalar(const Id& id) {
  return !id.quoted && is_whole_number(id.text) ? literal(id.text) : scalar(id.text);
}

JsonWriter& JsonWriter::scalar(int64_t number) { return literal(fmt::format_int(number).c_str()); }

JsonWriter& JsonWriter::scalar(uint64_t number) { return literal(fmt::format_int(number).c_str()); }

JsonWriter& JsonWriter::scalar(double number) {
  if (!std::isfinite(number)) return literal("null");
  std::array<char, 32> buffer{};
  const std::string_view digits(buffer.data(),
                                fmt::format_to(buffer.data(), FMT_COMPILE("{}"), number));
  literal(digits);
  if (style_.points && digits.find_first_of(".e") == std::string_view::npos) text_ += ".0";
  return *this;
}

}  // namespace maskwright
