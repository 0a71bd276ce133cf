#include <algorithm>
#include <charconv>

#include <maskwright/data/ids.h>

namespace maskwright {

std::optional<int64_t> id_number(const Id& id) {
  const std::string& text = id.text;
  int64_t value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end) return std::nullopt;
  if (text.starts_with("-0") || (text.size() > 1 && text[0] == '0')) return std::nullopt;
  return value;
}

bool id_less(const Id& a, const Id& b) {
  const std::optional<int64_t> first = id_number(a);
  const std::optional<int64_t> second = id_number(b);
  if (first && second) return *first < *second;
  if (first || second) return first.has_value();
  // Unquoted ids here are too large for int64, so the longer is the larger.
  if (a.quoted != b.quoted) return b.quoted;
  if (!a.quoted && a.text.size() != b.text.size()) return a.text.size() < b.text.size();
  return a.text < b.text;
}

bool is_known_by_name(const Dataset& dataset) {
  return std::ranges::all_of(dataset.images,
                             [](const ImageRecord& image) { return image.id.text == image.name; });
}

}  // namespace maskwright
