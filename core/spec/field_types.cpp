#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <type_traits>

#include <maskwright/core/spec/fields.h>

// Reading, writing and describing each type that a field can have.
namespace maskwright::spec_detail {
namespace fs = std::filesystem;
namespace {

using Kind = Value::Kind;
using Words = std::vector<std::string_view>;

// In the order of the enumerators.
Words words(TaskKind /*tag*/) { return {"mask_rcnn", "unet"}; }
Words words(Precision /*tag*/) { return {"auto", "fp32", "bf16", "fp16", "fp8"}; }
Words words(Interpolation /*tag*/) { return {"bilinear", "nearest", "bicubic", "area"}; }
Words words(Fit /*tag*/) { return {"stretch", "pad_center", "pad_corner"}; }
Words words(Preset /*tag*/) { return {"none", "fast", "balanced", "accurate"}; }
Words words(Norm /*tag*/) { return {"none", "batch"}; }
Words words(BoxLoss /*tag*/) { return {"smooth_l1", "giou"}; }
Words words(SegmentationLoss /*tag*/) { return {"cross_entropy", "dice", "cross_dice_sum"}; }
Words words(OutputActivation /*tag*/) { return {"softmax", "sigmoid"}; }
Words words(Initializer /*tag*/) { return {"he_normal", "he_uniform", "glorot_uniform"}; }
Words words(OptimizerKind /*tag*/) { return {"sgd", "adamw", "adam"}; }
Words words(ScheduleKind /*tag*/) { return {"cosine", "step", "constant", "exponential"}; }

template <typename T>
concept Text = std::is_same_v<T, std::string> || std::is_same_v<T, fs::path>;
template <typename T>
concept Optional = requires(T value) {
  value.has_value();
};
template <typename T>
concept List = !Text<T> && requires(T value) {
  value.size();
};
template <typename T>
concept Vector = List<T> && requires(T value) {
  value.clear();
};

template <typename T>
bool read_integer(const std::string& text, T& out) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), out);
  if (error == std::errc() && end == text.data() + text.size()) return true;
  const std::optional<double> number = to_number(text);  // 9e4, 90_000 and 100.0 are whole too.
  if (!number || *number != std::trunc(*number) ||
      std::abs(*number) >= static_cast<double>(std::numeric_limits<T>::max())) {
    return false;
  }
  out = static_cast<T>(*number);
  return true;
}

bool read(const Value& value, const fs::path& folder, MaskClass& out);
bool read(const Value& value, const fs::path& folder, DataSource& out);

bool read(const Value& value, const fs::path& /*folder*/, Heads& out) {
  out.clear();
  if (value.kind != Kind::kMap) return value.kind == Kind::kNull;
  return std::ranges::all_of(value.items,
                             [&](const Value& item) { return read_head(item.key, item, out); });
}

template <typename T>
bool read(const Value& value, const fs::path& folder, T& out) {
  if constexpr (Optional<T>) {
    out.reset();
    return value.kind == Kind::kNull || lower_case(value.text) == "auto" ||
           read(value, folder, out.emplace());
  } else if constexpr (List<T>) {
    if (value.kind != Kind::kList && value.kind != Kind::kNull) return false;
    if constexpr (Vector<T>) out.assign(value.items.size(), {});
    if (out.size() != value.items.size()) return false;
    for (size_t i = 0; i < out.size(); ++i) {
      if (!read(value.items[i], folder, out[i])) return false;
    }
    return true;
  } else if (value.kind == Kind::kList || value.kind == Kind::kMap) {
    return false;
  } else if constexpr (std::is_same_v<T, fs::path>) {
    out = resolve_path(value.text, folder);
    return value.text.find('\0') == std::string::npos;
  } else if constexpr (std::is_same_v<T, std::string>) {
    out = value.text;
    return true;
  } else if constexpr (std::is_enum_v<T>) {
    const Words known = words(out);
    const auto found = std::find(known.begin(), known.end(), lower_case(value.text));
    if (found != known.end()) out = static_cast<T>(found - known.begin());
    return found != known.end();
  } else if constexpr (std::is_same_v<T, bool>) {
    out = to_bool(value.text).value_or(false);
    return to_bool(value.text).has_value();
  } else if constexpr (std::is_integral_v<T>) {
    return read_integer(value.text, out);
  } else {
    out = to_number(value.text).value_or(0);
    return to_number(value.text).has_value();
  }
}

bool read(const Value& value, const fs::path& folder, MaskClass& out) {
  bool placed = false;
  for (const Value& item : value.items) {
    const bool good = (item.key == "name" && read(item, folder, out.name)) ||
                      (item.key == "value" && read(item, folder, out.value)) ||
                      (item.key == "maps_to" && read(item, folder, out.maps_to)) ||
                      (item.key == "color" && read(item, folder, out.color));
    if (!good) return false;
    placed = placed || item.key == "value";
  }
  return placed;
}

/// Calls `visit` with each key of a source and its member.
void each_key(auto& source, const auto& visit) {
  visit("annotations", source.annotations);
  visit("images", source.images);
  visit("shards", source.shards);
  visit("masks", source.masks);
  visit("image_lists", source.image_lists);
  visit("mask_lists", source.mask_lists);
}

bool read(const Value& value, const fs::path& folder, DataSource& out) {
  if (value.kind != Kind::kMap) return read(value, folder, out.annotations) && is_given(out);
  for (const Value& item : value.items) {
    bool good = false;
    each_key(out, [&](std::string_view key, auto& member) {
      if (key == item.key) good = read(item, folder, member);
    });
    if (!good) return false;
  }
  return is_given(out);
}

std::string write(const MaskClass& value);
std::string write(const DataSource& value);

std::string write(const Heads& heads) {
  std::vector<std::string> entries;
  for (const auto& [name, keys] : heads) {
    std::vector<std::string> settings;
    for (const auto& [key, text] : keys) {
      const bool bare = to_number(text) || text == "true" || text == "false";
      settings.push_back(yaml_string(key) + ": " + (bare ? text : yaml_string(text)));
    }
    entries.push_back(fmt::format("{}: {{{}}}", yaml_string(name), fmt::join(settings, ", ")));
  }
  return fmt::format("{{{}}}", fmt::join(entries, ", "));
}

template <typename T>
std::string write(const T& value) {
  if constexpr (Optional<T>) {
    return value ? write(*value) : "auto";
  } else if constexpr (List<T>) {
    std::string text;
    for (const auto& item : value) text += (text.empty() ? "" : ", ") + write(item);
    return '[' + text + ']';
  } else if constexpr (Text<T>) {
    return yaml_string(std::string(value));
  } else if constexpr (std::is_enum_v<T>) {
    return std::string(words(value).at(static_cast<size_t>(value)));
  } else if constexpr (std::is_same_v<T, bool>) {
    return value ? "true" : "false";
  } else if constexpr (std::is_integral_v<T>) {
    return std::to_string(value);
  } else {
    return yaml_number(value);
  }
}

std::string write(const DataSource& value) {
  std::string text;
  each_key(value, [&](std::string_view key, const auto& member) {
    if (!member.empty())
      text += fmt::format("{}{}: {}", text.empty() ? "" : ", ", key, write(member));
  });
  return '{' + text + '}';
}

std::string write(const MaskClass& value) {
  return "{name: " + write(value.name) + ", value: " + write(value.value) +
         (value.maps_to.empty() ? "" : ", maps_to: " + write(value.maps_to)) +
         (value.color ? ", color: " + write(value.color) : "") + '}';
}

template <typename T>
bool within(const T& value, const Range& range) {
  if constexpr (Optional<T>) {
    return !value || within(*value, range);
  } else if constexpr (List<T>) {
    return std::all_of(value.begin(), value.end(),
                       [&](const auto& item) { return within(item, range); });
  } else if constexpr (std::is_same_v<T, MaskClass>) {
    return within(value.value, range) && within(value.color, range);
  } else if constexpr (std::is_arithmetic_v<T>) {
    const auto x = static_cast<double>(value);
    return std::isfinite(x) && (range.above_low ? x > range.low : x >= range.low) &&
           (range.below_high ? x < range.high : x <= range.high);
  } else {
    return true;
  }
}

std::string describe(const Range& range) {
  if (std::isinf(range.low)) return "";
  const std::string low = fmt::format(" {} {}", range.above_low ? "above" : "from", range.low);
  if (std::isinf(range.high)) return low;
  const char* link = range.above_low ? "up to" : "to";
  return fmt::format("{} {} {}", low, range.below_high ? "and below" : link, range.high);
}

template <typename T>
std::string describe(const Range& range, bool plural) {
  const auto noun = [&](const std::string& word) { return plural ? word + 's' : "a " + word; };
  if constexpr (Optional<T>) {
    return describe<typename T::value_type>(range, plural) + ", or auto";
  } else if constexpr (std::is_same_v<T, Heads>) {
    return "{name: {key: value}}, each value a number or text";
  } else if constexpr (List<T>) {
    const std::string count = Vector<T> ? "" : std::to_string(T().size()) + ' ';
    return noun("list") + " of " + count + describe<typename T::value_type>(range, true);
  } else if constexpr (std::is_same_v<T, MaskClass>) {
    return "{name, value, optional maps_to, optional color} with numbers" + describe(range);
  } else if constexpr (std::is_same_v<T, DataSource>) {
    return "sources, each a path of labels or {annotations, images, shards, masks, image_lists, "
           "mask_lists}";
  } else if constexpr (Text<T>) {
    return std::is_same_v<T, fs::path> ? noun("path") : "text";
  } else if constexpr (std::is_enum_v<T>) {
    return fmt::format("one of {}", fmt::join(words(T()), ", "));
  } else if constexpr (std::is_same_v<T, bool>) {
    return "true or false";
  } else {
    return noun(std::is_integral_v<T> ? "whole number" : "number") + describe(range);
  }
}

template <typename T>
constexpr Shape shape() {
  if constexpr (Optional<T>) {
    return shape<typename T::value_type>();
  } else if constexpr (std::is_same_v<T, Heads>) {
    return Shape::kMap;
  } else {
    return List<T> ? Shape::kList : (Text<T> ? Shape::kText : Shape::kScalar);
  }
}

}  // namespace

const Field* find_field(const std::vector<Field>& fields, std::string_view key) {
  const auto found = std::find_if(fields.begin(), fields.end(),
                                  [&](const Field& field) { return field.key == key; });
  return found == fields.end() ? nullptr : &*found;
}

Shape shape_of(const Field& field) {
  return std::visit([]<typename T>(T* /*slot*/) { return shape<T>(); }, field.slot);
}

bool read_field(const Field& field, const Value& value, const fs::path& folder) {
  return std::visit([&](auto* slot) { return read(value, folder, *slot); }, field.slot);
}

bool read_head(const std::string& key, const Value& value, Heads& heads) {
  const size_t dot = key.find('.');
  auto& keys = heads[key.substr(0, dot)];
  if (dot != std::string::npos) {
    keys.erase(key.substr(dot + 1));
    if (value.kind == Kind::kScalar) keys[key.substr(dot + 1)] = value.text;
    return value.kind == Kind::kScalar || value.kind == Kind::kNull;
  }
  if (value.kind == Kind::kScalar || value.kind == Kind::kList) return false;
  if (value.items.empty()) keys.clear();
  return std::ranges::all_of(
      value.items, [&](const Value& item) { return read_head(key + '.' + item.key, item, heads); });
}

std::string write_field(const Field& field) {
  return std::visit([](auto* slot) { return write(*slot); }, field.slot);
}

bool in_range(const Field& field) {
  return std::visit([&](auto* slot) { return within(*slot, field.range); }, field.slot);
}

std::string describe_type(const Field& field) {
  return std::visit([&]<typename T>(T* /*slot*/) { return describe<T>(field.range, false); },
                    field.slot);
}

fs::path resolve_path(const std::string& text, const fs::path& folder) {
  if (text.empty() || folder.empty() || text.starts_with('/')) return text;
  // No shell expands a tilde in a file, nor in data.train.images=~/images.
  const char* home = std::getenv("HOME");
  if (home != nullptr && text.starts_with("~/")) return fs::path(home) / text.substr(2);
  std::string path = text;
  std::error_code error;
  if (!fs::exists(folder / path, error)) std::replace(path.begin(), path.end(), '\\', '/');
  return (folder / path).lexically_normal();
}

}  // namespace maskwright::spec_detail
