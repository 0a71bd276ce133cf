#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <utility>

#include <maskwright/core/limits.h>
#include <maskwright/data/ids.h>
#include <maskwright/data/json/values.h>
#include <maskwright/data/masks/runs.h>

namespace maskwright {
namespace {

using JsonType = simdjson::dom::element_type;
using JsonList = simdjson::dom::array;

// The hot loops call this, which is inlined, in place of json_number.
inline bool get_number(Json value, double& number) {
  if (!value.get(number)) return true;
  std::string_view text;
  const std::optional<double> parsed = value.get(text) ? std::nullopt : parse_number(text);
  number = parsed.value_or(0);
  return parsed.has_value();
}

bool get_count(Json value, int64_t& count) {
  double number = 0;
  if (!get_number(value, number) || number < 0 || number > kMaxImagePixels) return false;
  count = static_cast<int64_t>(number);
  return static_cast<double>(count) == number;
}

/// The numbers of [[x, y], ...], or of [[[x, y]], ...] as OpenCV's contours are; else none.
std::vector<Json> numbers_of_points(JsonList list) {
  std::vector<Json> numbers;
  for (const Json value : list) {
    JsonList point;
    if (value.get(point) || (point.size() == 1 && Json(*point.begin()).get(point)) ||
        point.size() != 2 || (*point.begin()).is_array()) {
      return {};
    }
    numbers.insert(numbers.end(), {*point.begin(), *++point.begin()});
  }
  return numbers;
}

template <typename Numbers>
void read_polygon(const Numbers& part, OutlinePool& pool, Segmentation& result) {
  const size_t start = pool.size();
  const size_t most =
      result.outline.offset + 3 * kMaxPolygonPoints;  // Two words a point, and heads.
  if (start + part.size() > most || part.size() > 2 * kMaxPolygonPoints) {
    result.problem = fmt::format("has more than the limit of {} polygon points", kMaxPolygonPoints);
    return;
  }
  pool.resize(start + 1 + part.size());
  uint32_t* word = &pool[start];
  *word++ = static_cast<uint32_t>(part.size() / 2);
  for (const Json value : part) {
    double coordinate = 0;
    if (!get_number(value, coordinate) || std::abs(coordinate) > kMaxCoordinate) {
      result.problem = fmt::format("has {} in a polygon, where a number within {:.0f} of 0 belongs",
                                   json_excerpt(value), kMaxCoordinate);
      return;
    }
    *word++ = std::bit_cast<uint32_t>(polygon_coordinate(coordinate));
  }
  if (part.size() < 6) {
    result.dropped_parts += part.size() > 0 ? 1 : 0;
    pool.resize(start);
  } else if (part.size() % 2 != 0) {
    result.problem =
        fmt::format("has a polygon of {} numbers, which are not pairs of x and y", part.size());
  }
}

void read_polygons(JsonList list, OutlinePool& pool, Segmentation& result) {
  result.outline.kind = MaskKind::kPolygons;
  if (list.begin() == list.end()) return;
  if (!(*list.begin()).is_array()) return read_polygon(list, pool, result);
  if (const std::vector<Json> numbers = numbers_of_points(list); !numbers.empty()) {
    return read_polygon(numbers, pool, result);
  }
  int64_t parts = 0;
  for (const Json value : list) {
    JsonList part;
    if (value.get(part)) {
      result.problem = fmt::format("has {} where a polygon belongs", json_excerpt(value));
    } else if (const std::vector<Json> numbers = numbers_of_points(part); !numbers.empty()) {
      read_polygon(numbers, pool, result);
    } else {
      read_polygon(part, pool, result);
    }
    if (!result.problem.empty()) return;
    ++parts;
  }
  if (static_cast<int64_t>(pool.size() - result.outline.offset) - parts > 2 * kMaxPolygonPoints) {
    result.problem = fmt::format("has more than the limit of {} polygon points", kMaxPolygonPoints);
  }
}

bool read_counts(Json counts, OutlinePool& pool) {
  std::string_view text;
  if (!counts.get(text)) return decompress_runs(text, pool);
  JsonList list;
  if (counts.get(list)) return false;
  for (const Json value : list) {
    int64_t count = 0;
    if (!get_count(value, count)) return false;
    pool.push_back(static_cast<uint32_t>(count));
  }
  return true;
}

void read_runs(simdjson::dom::object rle, OutlinePool& pool, Segmentation& result) {
  if (rle.size() == 0) return;
  JsonList size;
  Json counts;
  int64_t height = 0;
  int64_t width = 0;
  if (rle["counts"].get(counts) || rle["size"].get(size) || size.size() != 2 ||
      !get_count(*size.begin(), height) || !get_count(*++size.begin(), width)) {
    result.problem = "has an RLE that lacks counts, or a size of [height, width]";
  } else if (height * width == 0 || height * width > kMaxImagePixels) {
    result.problem = fmt::format("has an RLE of size [{}, {}]; the limit is 1 to {} pixels", height,
                                 width, kMaxImagePixels);
  } else if (!read_counts(counts, pool)) {
    result.problem =
        fmt::format("has RLE counts that are no run lengths: {}", json_excerpt(counts));
  } else {
    Outline& outline = result.outline;
    outline.kind = MaskKind::kRuns;
    outline.height = static_cast<int32_t>(height);
    outline.width = static_cast<int32_t>(width);
    if (!runs_fill(Runs(pool).subspan(outline.offset), outline.height, outline.width)) {
      result.problem =
          fmt::format("has RLE runs that do not fill its size [{}, {}] exactly", height, width);
    }
  }
}

}  // namespace

std::optional<double> parse_number(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  double value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end || !std::isfinite(value)) return std::nullopt;
  return value;
}

std::optional<double> json_number(Json value) {
  double number = 0;
  return get_number(value, number) ? std::optional(number) : std::nullopt;
}

std::optional<Id> json_id(Json value) {
  switch (value.type()) {
    case JsonType::INT64:
      return Id{fmt::format_int(value.get_int64().value_unsafe()).str()};
    case JsonType::UINT64:
      return Id{fmt::format_int(value.get_uint64().value_unsafe()).str()};
    case JsonType::STRING:
      return Id{std::string(value.get_string().value_unsafe()), true};
    case JsonType::DOUBLE: {
      const double number = value.get_double().value_unsafe();
      if (number != std::floor(number) || std::abs(number) > 0x1p53) return std::nullopt;
      return Id{fmt::format_int(static_cast<int64_t>(number)).str()};
    }
    default:
      return std::nullopt;
  }
}

std::optional<bool> json_flag(Json value) {
  bool flag = false;
  if (!value.get(flag)) return flag;
  double number = 0;
  if (get_number(value, number) && (number == 0 || number == 1)) return number == 1;
  std::string_view text;
  if (value.get(text)) return std::nullopt;
  if (text == "true" || text == "True" || text == "TRUE") return true;
  if (text == "false" || text == "False" || text == "FALSE") return false;
  return std::nullopt;
}

std::optional<Box> json_box(Json value) {
  JsonList list;
  if (value.get(list) || list.size() != 4) return std::nullopt;
  std::array<double, 4> numbers{};
  double* number = numbers.data();
  for (const Json entry : list) {
    if (!get_number(entry, *number++)) return std::nullopt;
  }
  return Box{numbers[0], numbers[1], numbers[2], numbers[3]};
}

std::string json_excerpt(Json value) {
  std::string text = simdjson::minify(value);
  size_t length = 60;
  if (text.size() <= length) return text;
  while ((text[length] & 0xc0) == 0x80) --length;  // Not in the middle of a character.
  return text.substr(0, length) + "...";
}

Segmentation json_segmentation(Json value, OutlinePool& pool) {
  Segmentation result;
  const size_t start = pool.size();
  result.outline.offset = start;
  if (value.is_array()) {
    read_polygons(value.get_array().value_unsafe(), pool, result);
  } else if (value.is_object()) {
    read_runs(value.get_object().value_unsafe(), pool, result);
  } else if (!value.is_null()) {
    result.problem = fmt::format("has the segmentation {}, which is neither polygons nor RLE",
                                 json_excerpt(value));
  }
  if (!result.problem.empty()) pool.resize(start);
  result.outline.words = static_cast<uint32_t>(pool.size() - start);
  if (result.outline.words == 0) result.outline = {};
  return result;
}

IdIndex::IdIndex(size_t expected) : by_number_(2 * std::bit_ceil(expected)) {}

size_t IdIndex::slot_of(int64_t number) const {
  // Fibonacci hashing, which spreads ids of any regular spacing evenly.
  const size_t last = by_number_.size() - 1;
  size_t slot = (static_cast<uint64_t>(number) * 0x9e3779b97f4a7c15) >> std::countl_zero(last);
  while (by_number_[slot].number != number && by_number_[slot].index >= 0) slot = (slot + 1) & last;
  return slot;
}

bool IdIndex::add(const Id& id, int32_t index) {
  const std::optional<int64_t> number = id_number(id);
  if (!number) return by_text_.emplace(id.text, index).second;
  Slot& slot = by_number_[slot_of(*number)];
  if (slot.index >= 0) return false;
  slot = {*number, index};
  if (2 * ++numbers_ > by_number_.size()) {
    const std::vector<Slot> old =
        std::exchange(by_number_, std::vector<Slot>(2 * by_number_.size()));
    for (const Slot& moved : old) {
      if (moved.index >= 0) by_number_[slot_of(moved.number)] = moved;
    }
  }
  return true;
}

int32_t IdIndex::find(int64_t number) const { return by_number_[slot_of(number)].index; }

int32_t IdIndex::find(const Id& id) const {
  if (const std::optional<int64_t> number = id_number(id)) return find(*number);
  const auto found = by_text_.find(id.text);
  return found == by_text_.end() ? -1 : found->second;
}

int32_t IdIndex::find(Json value) const {
  int64_t number = 0;
  if (!value.get(number)) return find(number);
  const std::optional<Id> id = json_id(value);
  return id ? find(*id) : -1;
}

}  // namespace maskwright
