#include <nlohmann/json.hpp>

#include <maskwright/core/limits.h>
#include <maskwright/core/log.h>
#include <maskwright/data/json/document.h>

namespace maskwright {
namespace {

/// simdjson does not say where a fault is.
std::string explain(simdjson::error_code error, const std::string& text) {
  if (error == simdjson::EMPTY) return "the file is empty";
  if (error == simdjson::UTF8_ERROR) return "is not UTF-8 text; save the file as UTF-8";
  if (error == simdjson::DEPTH_ERROR) {
    return fmt::format("the JSON is nested deeper than the limit of {}", kMaxNesting);
  }
  std::string cause = simdjson::error_message(error);
  try {
    const auto keep_nothing = [](int, nlohmann::json::parse_event_t, nlohmann::json&) {
      return false;
    };
    [[maybe_unused]] const auto nothing = nlohmann::json::parse(text, keep_nothing);
  } catch (const nlohmann::json::exception& fault) {
    cause = fault.what();
    cause = cause.substr(cause.find(' ') + 1, 200);
  }
  return "is not valid JSON, or is cut off: " + cause;
}

}  // namespace

Json parse_json(std::string text, const std::string& name, simdjson::dom::parser& parser) {
  const size_t length = text.size();
  text.append(simdjson::SIMDJSON_PADDING, ' ');
  if (parser.capacity() <= length && parser.allocate(2 * length + 1, kMaxNesting)) {
    throw std::bad_alloc();
  }
  Json value;
  if (const auto error = parser.parse(text.data(), length, false).get(value)) {
    refuse("{}: {}", name, explain(error, text.erase(length)));
  }
  return value;
}

MaybeJson member(const MaybeJson& object, std::string_view key) {
  Json value;
  if (!object || object->at_key(key).get(value) || value.is_null()) return std::nullopt;
  return value;
}

std::string text_in(const MaybeJson& value) {
  if (!value) return {};
  std::string_view text;
  if (!value->get(text)) return std::string(text);
  return value->is_number() ? simdjson::minify(*value) : std::string();
}

std::vector<Json> items_in(const MaybeJson& value) {
  std::vector<Json> items;
  simdjson::dom::array list;
  if (value && !value->get(list)) {
    items.reserve(list.size());
    for (const Json item : list) items.push_back(item);
  }
  for (const auto& entry : members_in(value)) items.push_back(entry.second);
  return items;
}

std::vector<std::pair<std::string_view, Json>> members_in(const MaybeJson& object) {
  std::vector<std::pair<std::string_view, Json>> members;
  simdjson::dom::object found;
  if (object && !object->get(found)) {
    for (const auto [key, value] : found) members.emplace_back(key, value);
  }
  return members;
}

}  // namespace maskwright
