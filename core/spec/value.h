#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace maskwright::spec_detail {

/// A piece of YAML or of TAO's text format, before it is given a type.
struct Value {
  enum class Kind { kNull, kScalar, kList, kMap };
  Kind kind = Kind::kNull;
  std::string text;
  std::vector<Value> items;  // Of a list or a map.
  std::string key;           // Where this is an item of a map.
  int line = 0;              // From 1; 0 where it did not come from a file.

  [[nodiscard]] static Value scalar(std::string text) { return {Kind::kScalar, std::move(text)}; }
};

/// Reads one YAML document, with aliases and `<<` merges expanded. `source` names it in messages.
[[nodiscard]] Value parse_yaml(std::string_view text, const std::string& source);

/// Reads a list as people type one: `[1, 2]`, `(1, 2)` or `1,2`.
[[nodiscard]] Value parse_list(std::string text, const std::string& source);

/// `text` as a YAML scalar that any reader takes for that very string.
[[nodiscard]] std::string yaml_string(std::string_view text);

/// `number` in the fewest digits that read back the same, also under YAML 1.1.
[[nodiscard]] std::string yaml_number(double number);

[[nodiscard]] std::optional<double> to_number(std::string_view text);
[[nodiscard]] std::optional<bool> to_bool(std::string_view text);
[[nodiscard]] std::string lower_case(std::string_view text);
[[nodiscard]] std::string_view without_bom(std::string_view text);

/// The name most like `name`, which may be misspelt or in the wrong section. `names` is not empty.
[[nodiscard]] std::string nearest_name(std::string_view name,
                                       const std::vector<std::string>& names);

}  // namespace maskwright::spec_detail
