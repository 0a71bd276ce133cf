#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <maskwright/data/json/file.h>

// JSON that is read whole. Null counts as absent, and a value of another type as empty.
namespace maskwright {

/// The value lasts until `parser` is used again. Text that is no JSON throws an InputError that
/// starts with `name` and gives the line.
[[nodiscard]] Json parse_json(std::string text, const std::string& name,
                              simdjson::dom::parser& parser);

using MaybeJson = std::optional<Json>;

[[nodiscard]] MaybeJson member(const MaybeJson& object, std::string_view key);

/// A string's text, or a number as written.
[[nodiscard]] std::string text_in(const MaybeJson& value);

/// The values of a list or of an object.
[[nodiscard]] std::vector<Json> items_in(const MaybeJson& value);

[[nodiscard]] std::vector<std::pair<std::string_view, Json>> members_in(const MaybeJson& object);

}  // namespace maskwright
