#include <algorithm>
#include <utility>

#include <maskwright/core/natural_order.h>

namespace maskwright {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

/// Takes the digits off the front, and gives a key that sorts as their number does.
std::pair<size_t, std::string_view> take_number(std::string_view& text) {
  std::string_view digits = text.substr(0, std::ranges::find_if_not(text, is_digit) - text.begin());
  text.remove_prefix(digits.size());
  digits.remove_prefix(std::min(digits.find_first_not_of('0'), digits.size()));
  return {digits.size(), digits};
}

/// A folder's files stay together.
int rank_of(char c) { return c == '/' ? -1 : static_cast<unsigned char>(c); }

}  // namespace

bool natural_less(std::string_view a, std::string_view b) {
  std::string_view x = a;
  std::string_view y = b;
  while (!x.empty() && !y.empty()) {
    if (is_digit(x.front()) && is_digit(y.front())) {
      if (const auto order = take_number(x) <=> take_number(y); order != 0) return order < 0;
    } else if (x.front() != y.front()) {
      return rank_of(x.front()) < rank_of(y.front());
    } else {
      x.remove_prefix(1);
      y.remove_prefix(1);
    }
  }
  return x.empty() && y.empty() ? a < b : x.empty();
}

}  // namespace maskwright
