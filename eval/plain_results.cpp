#include <array>
#include <charconv>
#include <cstring>
#include <limits>
#include <string>

#include <maskwright/eval/plain_results.h>

namespace maskwright {
namespace {

constexpr size_t kWholeDigits = 18;  // An int64_t holds every number of so many.
constexpr auto kPowersOfTen = [] {
  std::array<int64_t, kWholeDigits + 1> powers{1};
  for (size_t i = 1; i < powers.size(); ++i) powers[i] = 10 * powers[i - 1];
  return powers;
}();

/// The double nearest to the quotient, where one division is sure to give it.
[[gnu::always_inline]] inline bool divide(int64_t digits, int64_t power, double& number) {
  if (digits <= int64_t{1} << std::numeric_limits<double>::digits) {
    number = static_cast<double>(digits) / static_cast<double>(power);  // Both are exact.
    return true;
  }
  // A float32 that was printed as a double has more digits than that, but x86's long double holds
  // them. Rounding twice can only go wrong from exactly halfway between two doubles.
  if (std::numeric_limits<long double>::digits != 64) return false;
  const long double quotient = static_cast<long double>(digits) / static_cast<long double>(power);
  uint64_t mantissa = 0;
  std::memcpy(&mantissa, &quotient, sizeof mantissa);
  number = static_cast<double>(quotient);
  return mantissa % 0x800 != 0x400;
}

bool is_space(char c) { return c <= ' ' && (c == ' ' || c == '\n' || c == '\r' || c == '\t'); }

/// Each call passes one piece of JSON, or is false. The text ends with a closing brace, which stops
/// every loop and is never passed. All is inlined, so that the position stays in a register.
class Cursor {
 public:
  explicit Cursor(std::string_view text) : at_(text.data()), last_(&text.back()) {}

  /// Without the last brace.
  [[nodiscard]] std::string_view rest() const { return {at_, last_}; }

  bool at_last() {
    skip_space();
    return at_ == last_;
  }

  /// With the white space on both sides.
  [[gnu::always_inline]] bool take(char wanted) {
    if (*at_ != wanted) skip_space();
    if (*at_ != wanted || (wanted == '}' && at_ == last_)) return false;
    ++at_;
    skip_space();
    return true;
  }

  /// With its quotes. The colon is passed too.
  template <size_t N>
  [[gnu::always_inline]] bool key(const char (&name)[N]) {
    if (rest().size() < N - 1 || std::memcmp(at_, name, N - 1) != 0) return false;
    const char* start = at_;
    at_ += N - 1;
    if (take(':')) return true;
    at_ = start;
    return false;
  }

  /// One without a sign.
  [[gnu::always_inline]] bool whole(int64_t& number) {
    uint64_t value = 0;
    const bool valid = leading_digits(value) > 0;
    number = static_cast<int64_t>(value);
    return valid;
  }

  [[gnu::always_inline]] bool real(double& number) {
    const char* start = at_;
    const bool negative = take_here('-');
    uint64_t value = 0;
    const size_t before = leading_digits(value);
    if (before == 0) return false;
    size_t after = 0;
    if (take_here('.')) {
      after = digits(value);
      if (after == 0) return false;
    }
    if (before + after <= kWholeDigits && *at_ != 'e' && *at_ != 'E' &&
        divide(static_cast<int64_t>(value), kPowersOfTen[after], number)) {
      if (negative && (value != 0 || after != 0)) number = -number;  // The integer -0 is 0.
      return true;
    }
    const auto [stop, error] = std::from_chars(start, last_, number);
    at_ = stop;
    return error == std::errc();
  }

  /// One with no escape but that of the backslash. Valid until this thread's next call.
  [[gnu::always_inline]] bool string(std::string_view& text) {
    if (!take_here('"')) return false;
    const size_t length = rest().find('"');
    if (length == std::string_view::npos) return false;
    text = {at_, length};
    at_ += length + 1;
    size_t escape = text.find('\\');
    if (escape == std::string_view::npos) return true;
    thread_local std::string plain;
    plain.clear();
    for (; escape != std::string_view::npos; escape = text.find('\\')) {
      if (escape + 1 == text.size() || text[escape + 1] != '\\') return false;
      plain.append(text.substr(0, escape + 1));
      text.remove_prefix(escape + 2);
    }
    text = plain.append(text);
    return true;
  }

 private:
  bool take_here(char wanted) {
    if (*at_ != wanted) return false;
    ++at_;
    return true;
  }

  [[gnu::always_inline]] void skip_space() {
    while (is_space(*at_)) ++at_;
  }

  /// Appends digits to `value`, which may wrap around, and counts them.
  [[gnu::always_inline]] size_t digits(uint64_t& value) {
    const char* start = at_;
    for (unsigned digit = 0; (digit = *at_ - '0') < 10; ++at_) value = 10 * value + digit;
    return at_ - start;
  }

  /// Those before a point. 0 if there are too many, or if they start with a needless zero.
  [[gnu::always_inline]] size_t leading_digits(uint64_t& value) {
    const size_t most = *at_ == '0' ? 1 : kWholeDigits;
    const size_t count = digits(value);
    return count <= most ? count : 0;
  }

  const char* at_;
  const char* last_;
};

[[gnu::always_inline]] inline bool read_box(Cursor& json, Box& box) {
  return json.take('[') && json.real(box.x) && json.take(',') && json.real(box.y) &&
         json.take(',') && json.real(box.width) && json.take(',') && json.real(box.height) &&
         json.take(']');
}

[[gnu::always_inline]] inline bool read_mask(Cursor& json, PlainResult::Mask& mask) {
  if (!json.take('{')) return false;
  const bool counts_first = json.key(R"("counts")");
  if (counts_first && !(json.string(mask.counts) && json.take(','))) return false;
  return json.key(R"("size")") && json.take('[') && json.whole(mask.height) && json.take(',') &&
         json.whole(mask.width) && json.take(']') &&
         (counts_first ||
          (json.take(',') && json.key(R"("counts")") && json.string(mask.counts))) &&
         json.take('}');
}

}  // namespace

bool read_plain_result(std::string_view& text, PlainResult& result) {
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  if (!text.ends_with('}')) return false;
  Cursor json(text);
  if (!json.take('{')) return false;
  result = {.image_id = -1, .category_id = -1};
  bool has_score = false;
  do {
    bool known = false;
    if (json.key(R"("image_id")")) {
      known = json.whole(result.image_id);
    } else if (json.key(R"("category_id")")) {
      known = json.whole(result.category_id);
    } else if (json.key(R"("bbox")")) {
      known = read_box(json, result.box.emplace());
    } else if (json.key(R"("score")")) {
      known = has_score = json.real(result.score);
    } else if (!result.mask && json.key(R"("segmentation")")) {
      known = read_mask(json, result.mask.emplace(PlainResult::Mask{}));
    }
    if (!known) return false;
  } while (json.take(','));
  if (json.at_last()) {
    text = {};
  } else if (json.take('}') && json.take(',')) {
    text = {json.rest().data(), json.rest().size() + 1};
  } else {
    return false;
  }
  return result.image_id >= 0 && result.category_id >= 0 && has_score &&
         (result.box || result.mask);
}

}  // namespace maskwright
