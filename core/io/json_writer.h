#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <maskwright/core/category.h>

namespace maskwright {

struct JsonStyle {
  bool spaced = true;   // A space follows each comma and colon, as Python writes them.
  bool points = false;  // A whole floating-point number ends in .0.
  int indent = 0;       // Spaces for each level at the start of a line.
};

inline constexpr JsonStyle kCompactJson{.spaced = false, .points = true};

/// Where a list or an object breaks its lines.
enum class JsonLayout {
  kInline,
  kRows,   // After each comma.
  kLines,  // Also inside both brackets, unless it is empty.
};

class JsonValue;

/// Appends JSON to a string, in the order of the calls. Every JSON that we write comes from here.
///
///   JsonWriter(text).object().member("id", 7).key("size").list().value(h).value(w).end().end();
class JsonWriter {
 public:
  explicit JsonWriter(std::string& text, const JsonStyle& style = {})
      : text_(text), style_(style) {}

  JsonWriter& object(JsonLayout layout = JsonLayout::kInline) { return open('{', '}', layout); }
  JsonWriter& list(JsonLayout layout = JsonLayout::kInline) { return open('[', ']', layout); }
  /// Closes the innermost object or list.
  JsonWriter& end();
  JsonWriter& key(std::string_view name);

  /// Text, with each byte that is not UTF-8 as %NN; a number, which is null unless it is finite;
  /// true or false; nullptr; an Id, as the user wrote it; or a range or a map of any of these.
  template <typename T>
  JsonWriter& value(const T& item);

  template <typename T>
  JsonWriter& member(std::string_view name, const T& item) {
    return key(name).value(item);
  }

 private:
  struct Level {
    char closer;
    JsonLayout layout;
    bool empty = true;
  };

  JsonWriter& open(char opener, char closer, JsonLayout layout);
  void separate();
  void break_line();
  JsonWriter& literal(std::string_view json);
  JsonWriter& scalar(std::string_view text);
  JsonWriter& scalar(const Id& id);
  JsonWriter& scalar(int64_t number);
  JsonWriter& scalar(uint64_t number);
  JsonWriter& scalar(double number);

  std::string& text_;
  JsonStyle style_;
  std::vector<Level> levels_;
  bool after_key_ = false;
};

/// One value of `JsonWriter::value`, on one line.
template <typename T>
[[nodiscard]] std::string json_text(const T& item, const JsonStyle& style = {}) {
  std::string text;
  JsonWriter(text, style).value(item);
  return text;
}

/// Any value, already written in the default style, so that one map can hold several types.
class JsonValue {
 public:
  JsonValue() = default;
  template <typename T>
  JsonValue(const T& item) : text_(json_text(item)) {}

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string text_ = "null";
};

/// An object whose keys are written in the order of the alphabet.
using JsonObject = std::map<std::string, JsonValue>;

template <typename T>
JsonWriter& JsonWriter::value(const T& item) {
  if constexpr (std::is_same_v<T, JsonValue>) {
    return literal(item.text());
  } else if constexpr (std::is_null_pointer_v<T>) {
    return literal("null");
  } else if constexpr (std::is_same_v<T, bool>) {
    return literal(item ? "true" : "false");
  } else if constexpr (std::is_integral_v<T>) {
    return scalar(static_cast<std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>(item));
  } else if constexpr (std::is_floating_point_v<T>) {
    return scalar(static_cast<double>(item));
  } else if constexpr (std::is_same_v<T, Id>) {
    return scalar(item);
  } else if constexpr (std::convertible_to<const T&, std::string_view>) {
    return scalar(std::string_view(item));
  } else if constexpr (requires { typename T::mapped_type; }) {
    object();
    for (const auto& [name, inner] : item) member(name, inner);
    return end();
  } else {
    static_assert(
        !requires { item.native(); }, "write a path's string()");
    list();
    for (const auto& inner : item) value(inner);
    return end();
  }
}

}  // namespace maskwright
