#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <utility>

#include <maskwright/data/masks/rle.h>
#include <maskwright/data/masks/run_writer.h>
#include <maskwright/data/masks/runs.h>

namespace maskwright {
namespace {

// A compressed count is a signed number in groups of five bits, lowest first, a character each.
constexpr int kFirstCharacter = '0';
constexpr unsigned kMoreBit = 0x20;
constexpr unsigned kSignBit = 0x10;
constexpr unsigned kValueBits = 0x1f;
constexpr int kMaxGroups = 7;
constexpr int kBlock = 8;                           // The lanes of a vector.
constexpr uint64_t kNoNumber = uint64_t{1} << 40U;  // Added to any count, it gives none.

/// Reads a character or more. A negative number wraps around.
inline uint64_t read_number(const char*& at, const char* end) {
  const auto next_group = [&] { return static_cast<unsigned>(*at++ - kFirstCharacter); };
  const auto with_sign = [](uint64_t group) { return (group ^ kSignBit) - kSignBit; };
  unsigned group = next_group();
  if (group < kMoreBit) [[likely]]
    return with_sign(group);
  uint64_t low = 0;
  for (int read = 1; read < kMaxGroups && group < 2 * kMoreBit && at != end; ++read) {
    low |= uint64_t{group & kValueBits} << (5 * (read - 1));
    group = next_group();
    if (group < kMoreBit) return low + (with_sign(group) << (5 * read));
  }
  return kNoNumber;
}

#ifdef __x86_64__
/// For each set of lanes, as bits: their numbers in order, a byte each.
constexpr auto kLanesOfBits = [] {
  std::array<uint64_t, 1U << kBlock> lanes{};
  for (unsigned bits = 1; bits < lanes.size(); ++bits) {
    lanes[bits] = lanes[bits & (bits - 1)] << 8U | std::countr_zero(bits);
  }
  return lanes;
}();

[[gnu::target("avx2")]] unsigned signs_of(__m256i lanes) {
  return _mm256_movemask_ps(_mm256_castsi256_ps(lanes));
}

/// For each window of four groups, the number that ends with its last.
[[gnu::target("avx2")]] __m256i numbers_ending(__m256i windows) {
  const __m256i pairs = _mm256_maddubs_epi16(
      _mm256_and_si256(windows, _mm256_set1_epi8(kValueBits)), _mm256_set1_epi16(32 << 8 | 1));
  const __m256i all = _mm256_madd_epi16(pairs, _mm256_set1_epi32(1024 << 16 | 1));
  // Of the first three groups, drop those up to the last that ends a number. Each true is -1.
  const __m256i ends = _mm256_andnot_si256(windows, _mm256_set1_epi32(kMoreBit * 0x010101));
  __m256i dropped = _mm256_cmpgt_epi32(ends, _mm256_setzero_si256());
  dropped = _mm256_add_epi32(dropped, _mm256_cmpgt_epi32(ends, _mm256_set1_epi32(0xff)));
  dropped = _mm256_add_epi32(dropped, _mm256_cmpgt_epi32(ends, _mm256_set1_epi32(0xffff)));
  const __m256i shifts = _mm256_madd_epi16(dropped, _mm256_set1_epi32(-5 & 0xffff));
  return _mm256_srav_epi32(_mm256_slli_epi32(all, 12),
                           _mm256_add_epi32(shifts, _mm256_set1_epi32(12)));
}

/// Reads eight characters at a time, with no branch on the length of a number. Stops before a
/// fault, a number of over four groups, or the last few characters. Returns how many it has read.
[[gnu::target("avx2")]] size_t read_short_numbers(const char*& text, const char* end,
                                                  uint32_t* numbers) {
  // Of sixteen groups, each of the last eight with the three before it.
  const __m256i to_windows = _mm256_add_epi8(
      _mm256_mullo_epi32(_mm256_setr_epi32(5, 6, 7, 8, 9, 10, 11, 12), _mm256_set1_epi8(1)),
      _mm256_set1_epi32(0x03020100));
  const __m256i more = _mm256_set1_epi8(kMoreBit);
  const __m256i beyond_group = _mm256_set1_epi8(static_cast<char>(~(kMoreBit | kValueBits)));
  const char* at = text;
  size_t count = 0;
  __m256i groups = _mm256_setzero_si256();
  for (; end - at >= kBlock; at += kBlock) {
    const __m256i characters = _mm256_broadcastq_epi64(_mm_loadu_si64(at));
    groups = _mm256_unpackhi_epi64(groups,
                                   _mm256_sub_epi8(characters, _mm256_set1_epi8(kFirstCharacter)));
    const __m256i windows = _mm256_shuffle_epi8(groups, to_windows);
    const __m256i too_long = _mm256_cmpeq_epi32(_mm256_and_si256(windows, more), more);
    if (!_mm256_testz_si256(_mm256_or_si256(windows, too_long), beyond_group)) break;
    const unsigned ends = 0xff ^ signs_of(_mm256_slli_epi32(windows, 2));
    const __m256i lanes = _mm256_cvtepu8_epi32(_mm_loadu_si64(&kLanesOfBits[ends]));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(numbers + count),
                        _mm256_permutevar8x32_epi32(numbers_ending(windows), lanes));
    count += std::popcount(ends);
  }
  while (at != text && at[-1] >= kFirstCharacter + int{kMoreBit}) --at;
  text = at;
  return count;
}

/// Adds to each number all those an even distance before it. False if a sum is not from 0 to 2^31.
/// Also writes up to seven lanes past the end.
[[gnu::target("avx2")]] bool sum_every_other(uint32_t* numbers, size_t count) {
  const __m256i zero = _mm256_setzero_si256();
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(numbers + count), zero);
  __m256i before = zero;
  __m256i all_bits = zero;
  for (size_t i = 0; i < count; i += kBlock) {
    auto* block = reinterpret_cast<__m256i*>(numbers + i);
    __m256i sums = _mm256_loadu_si256(block);
    sums = _mm256_add_epi32(sums, _mm256_slli_si256(sums, 8));
    sums = _mm256_add_epi32(
        sums, _mm256_blend_epi32(zero, _mm256_permute4x64_epi64(sums, 0b01010101), 0xf0));
    const __m256i counts = _mm256_add_epi32(before, sums);
    _mm256_storeu_si256(block, counts);
    all_bits = _mm256_or_si256(all_bits, counts);
    before = _mm256_add_epi32(before, _mm256_permute4x64_epi64(sums, 0xff));
  }
  return signs_of(all_bits) == 0;
}

/// Decodes from the second count on as far as AVX2 can, and returns how many counts that was.
/// `counts` has room for one for each character, and for a block more.
size_t read_many(const char*& at, const char* end, uint32_t* counts) {
  if (!__builtin_cpu_supports("avx2")) return 0;
  const char* stop = at;
  const size_t count = read_short_numbers(stop, end, counts);
  if (!sum_every_other(counts, count)) return 0;
  at = stop;
  return count;
}
#else
size_t read_many(const char*&, const char*, uint32_t*) { return 0; }
#endif

}  // namespace

std::string compress_runs(Runs runs) {
  std::string text;
  text.reserve(runs.size() * 3 / 2);
  for (size_t i = 0; i < runs.size(); ++i) {
    int64_t value = int64_t{runs[i]} - (i > 2 ? runs[i - 2] : 0);
    for (bool more = true; more;) {
      const auto group = static_cast<unsigned>(value & kValueBits);
      value >>= 5;
      more = value != ((group & kSignBit) != 0 ? -1 : 0);
      text.push_back(static_cast<char>(kFirstCharacter + group + (more ? kMoreBit : 0)));
    }
  }
  return text;
}

bool decompress_runs(std::string_view text, std::vector<uint32_t>& runs) {
  const size_t start = runs.size();
  runs.resize(start + text.size() + kBlock);
  uint32_t* next = runs.data() + start;
  const char* at = text.data();
  const char* end = at + text.size();
  uint64_t all_bits = 0;
  const auto read_after = [&](uint64_t before) {
    const uint64_t count = before + read_number(at, end);
    all_bits |= count;
    *next++ = static_cast<uint32_t>(count);
    return count;
  };
  if (at != end) read_after(0);
  const size_t many = read_many(at, end, next);
  next += many;
  // From the fourth on, each count is a difference from the last of its kind.
  uint64_t same_kind = many < 2 ? 0 : next[-2];
  uint64_t other_kind = many < 1 ? 0 : next[-1];
  while (at != end) same_kind = std::exchange(other_kind, read_after(same_kind));
  const bool valid = all_bits <= std::numeric_limits<uint32_t>::max();
  runs.resize(valid ? next - runs.data() : start);
  return valid;
}

bool runs_fill(Runs runs, int height, int width) {
  return std::accumulate(runs.begin(), runs.end(), int64_t{0}) == int64_t{height} * width;
}

uint64_t runs_area(Runs runs) {
  uint64_t area = 0;
  for (size_t i = 1; i < runs.size(); i += 2) area += runs[i];
  return area;
}

Box runs_box(Runs runs, int height) {
  const auto rows = static_cast<uint32_t>(height);
  uint32_t first = std::numeric_limits<uint32_t>::max();
  uint32_t end = 0;
  uint32_t top = rows;
  uint32_t bottom = 0;
  uint32_t at = 0;
  for (size_t i = 1; i < runs.size(); i += 2) {
    const uint32_t start = at + runs[i - 1];
    at = start + runs[i];
    if (runs[i] == 0) continue;
    first = std::min(first, start);
    end = at;
    const uint32_t row = start % rows;
    const bool wraps = row + runs[i] > rows;
    top = wraps ? 0 : std::min(top, row);
    bottom = wraps ? rows : std::max(bottom, row + runs[i]);
  }
  if (end == 0) return {};
  const uint32_t left = first / rows;
  const uint32_t right = (end - 1) / rows + 1;
  return {static_cast<double>(left), static_cast<double>(top), static_cast<double>(right - left),
          static_cast<double>(bottom - top)};
}

Rle merge(const Rle& a, const Rle& b, MergeOp op) {
  if (a.height != b.height || a.width != b.width)
    throw std::invalid_argument("merge: the masks differ in size");
  RunWriter writer;
  size_t next_a = 0;  // One past the current run, so that it is even inside the object.
  size_t next_b = 0;
  uint32_t left_a = 0;
  uint32_t left_b = 0;
  while (true) {
    while (left_a == 0 && next_a < a.counts.size()) left_a = a.counts[next_a++];
    while (left_b == 0 && next_b < b.counts.size()) left_b = b.counts[next_b++];
    const uint32_t length = std::min(left_a, left_b);
    if (length == 0) break;
    const bool in_a = next_a % 2 == 0;
    const bool in_b = next_b % 2 == 0;
    const bool kept = op == MergeOp::kUnion          ? in_a || in_b
                      : op == MergeOp::kIntersection ? in_a && in_b
                                                     : in_a && !in_b;
    writer.add(kept, length);
    left_a -= length;
    left_b -= length;
  }
  return {a.height, a.width, writer.take()};
}

}  // namespace maskwright
