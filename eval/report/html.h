#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

/// The parts that a report is made of. Only `Html` is taken as markup; any string is escaped, so a
/// class or file name cannot become anything but text.
namespace maskwright::report {

struct Html {
  std::string markup;

  Html& operator+=(const Html& more) {
    markup += more.markup;
    return *this;
  }
  friend Html operator+(Html first, const Html& second) { return first += second; }
};

[[nodiscard]] Html text(std::string_view plain);

template <typename T>
auto as_markup(const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return value;
  } else if constexpr (std::is_same_v<T, Html>) {
    return value.markup;
  } else {
    return text(value).markup;
  }
}

/// Fills a literal pattern, as fmt::format does.
template <typename... Args>
[[nodiscard]] Html html(
    fmt::format_string<decltype(as_markup(std::declval<const Args&>()))...> pattern,
    const Args&... args) {
  return {fmt::format(pattern, as_markup(args)...)};
}

/// A fraction in hundredths, such as "41.2"; a dash for one that is negative or not a number.
[[nodiscard]] std::string points(double fraction);
/// Such as "12,345".
[[nodiscard]] std::string grouped(int64_t count);
/// Such as "1 image" or "12,345 images".
[[nodiscard]] std::string counted(int64_t count, std::string_view one, std::string_view many);

[[nodiscard]] Html section(std::string_view title, std::string_view lead, const Html& body);
[[nodiscard]] Html card(std::string_view title, const Html& body);
/// Lays cards side by side where there is room.
[[nodiscard]] Html grid(const Html& cards);
[[nodiscard]] Html tile(std::string_view label, std::string_view value, std::string_view note);
[[nodiscard]] Html meter(double fraction, std::string_view label);

/// The first column holds names, the others figures. Rows past `shown` open on a click.
[[nodiscard]] Html table(const std::vector<std::string>& heads,
                         const std::vector<std::vector<Html>>& rows, size_t shown = 15);

struct Page {
  std::string title;
  std::string subtitle;
  Html tiles;
  std::vector<Html> findings;  // One sentence or two each, the weightiest first.
  Html sections;
  std::string kind = "report";
};

[[nodiscard]] std::string render(const Page& page);

}  // namespace maskwright::report
