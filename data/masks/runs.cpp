#include <algorithm>
#include <limits>
#include <numeric>
#include <stdexcept>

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
  runs.resize(start + text.size());
  uint32_t* counts = runs.data() + start;
  size_t count = 0;
  size_t at = 0;
  bool valid = true;
  while (valid && at < text.size()) {
    uint64_t bits = 0;
    unsigned shift = 0;
    unsigned group = 0;
    do {
      group = static_cast<unsigned char>(text[at++]) - kFirstCharacter;
      bits |= uint64_t{group & kValueBits} << shift;
      shift += 5;
    } while (group >> 5U == 1 && at < text.size() && shift < 35);
    const auto value = static_cast<int64_t>(bits - (uint64_t{group & kSignBit} << (shift - 4))) +
                       (count > 2 ? counts[count - 2] : 0);
    valid = group < kMoreBit && value >= 0 && value <= std::numeric_limits<uint32_t>::max();
    counts[count++] = static_cast<uint32_t>(value);
  }
  runs.resize(start + (valid ? count : 0));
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
