#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include <maskwright/core/limits.h>
#include <maskwright/data/json/scan.h>

namespace maskwright {
namespace {

constexpr size_t kBlock = 64;
constexpr size_t kAhead = 4096;   // The processor does not fetch past the end of a page by itself.
constexpr char kCurlyBit = 0x20;  // Turns [ and ] into { and }.

/// One bit for each byte of a block.
struct Marks {
  uint64_t quotes = 0;
  uint64_t backslashes = 0;
  uint64_t brackets = 0;
};

Marks mark(const char* block) {
  Marks marks;
#ifdef __SSE2__
  for (size_t at = 0; at < kBlock; at += 16) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(block + at));
    const __m128i curled = _mm_or_si128(bytes, _mm_set1_epi8(kCurlyBit));
    const auto equal = [at](__m128i values, char wanted) {
      return static_cast<uint64_t>(_mm_movemask_epi8(_mm_cmpeq_epi8(values, _mm_set1_epi8(wanted))))
             << at;
    };
    marks.quotes |= equal(bytes, '"');
    marks.backslashes |= equal(bytes, '\\');
    marks.brackets |= equal(curled, '{') | equal(curled, '}');
  }
#else
  for (size_t at = 0; at < kBlock; ++at) {
    const int curled = block[at] | kCurlyBit;
    marks.quotes |= uint64_t{block[at] == '"'} << at;
    marks.backslashes |= uint64_t{block[at] == '\\'} << at;
    marks.brackets |= uint64_t{curled == '{' || curled == '}'} << at;
  }
#endif
  return marks;
}

/// Carries from block to block whether we are in a string, and just after a backslash.
class StringTracker {
 public:
  /// The block's bytes that lie in strings.
  uint64_t inside(const Marks& marks) {
    uint64_t escaped = first_is_escaped_;
    first_is_escaped_ = 0;
    for (uint64_t left = marks.backslashes & ~escaped; left != 0; left &= ~escaped) {
      const uint64_t lowest = left & -left;
      escaped |= lowest << 1U;
      first_is_escaped_ = lowest >> 63U;
      left ^= lowest;
    }
    uint64_t parity = marks.quotes & ~escaped;
    for (unsigned shift = 1; shift < kBlock; shift *= 2) parity ^= parity << shift;
    parity ^= in_string_;
    in_string_ = -(parity >> 63U);
    return parity;
  }

 private:
  uint64_t first_is_escaped_ = 0;
  uint64_t in_string_ = 0;
};

}  // namespace

JsonCut cut_json(std::string_view text, size_t start, size_t length) {
  StringTracker strings;
  std::array<char, kBlock> tail{};
  size_t records = 0;
  int depth = 0;
  for (size_t block = start; block < text.size(); block += kBlock) {
    const char* bytes = text.data() + block;
    if (text.size() - block < kBlock) {
      text.copy(tail.data(), kBlock, block);
      bytes = tail.data();
    }
    __builtin_prefetch(text.data() + std::min(block + kAhead, text.size()));
    const Marks marks = mark(bytes);
    for (uint64_t left = marks.brackets & ~strings.inside(marks); left != 0; left &= left - 1) {
      const size_t at = block + std::countr_zero(left);
      depth += (text[at] | kCurlyBit) == '{' ? 1 : -1;
      records += depth == 0 ? 1 : 0;
      if (depth < 0) return {JsonCut::Reason::kClosed, at, records};
      if (depth >= kMaxNesting) return {JsonCut::Reason::kTooDeep, at, records};
      if (at - start >= length && depth == 0) return {JsonCut::Reason::kFull, at + 1, records};
    }
  }
  return {JsonCut::Reason::kCutOff, text.size(), records};
}

}  // namespace maskwright
