#include <algorithm>
#include <limits>
#include <numeric>

#include <maskwright/data/rle.h>
#include <maskwright/data/run_writer.h>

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
  CV_Assert(a.height == b.height && a.width == b.width);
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

Rle bitmap_to_rle(const cv::Mat& bitmap) { return bitmap_to_rle(bitmap, {0, 0}, bitmap.size()); }

Rle bitmap_to_rle(const cv::Mat& patch, cv::Point corner, cv::Size size) {
  cv::Mat columns;
  if (!patch.empty()) cv::transpose(patch, columns);
  RunWriter writer;
  int at = 0;
  for (int x = 0; x < columns.rows; ++x) {
    const uint8_t* top = columns.ptr(x);
    const uint8_t* bottom = top + columns.cols;
    const int origin = (corner.x + x) * size.height + corner.y;
    for (const uint8_t* end = top; end != bottom;) {
      const uint8_t* start = std::find_if(end, bottom, [](uint8_t value) { return value != 0; });
      if (start == bottom) break;
      end = std::find(start, bottom, 0);
      writer.add(false, origin + (start - top) - at);
      writer.add(true, end - start);
      at = origin + static_cast<int>(end - top);
    }
  }
  writer.add(false, size.area() - at);
  return {size.height, size.width, writer.take()};
}

cv::Mat rle_to_bitmap(const Rle& rle) { return rle_to_bitmap(rle, {0, 0, rle.width, rle.height}); }

cv::Mat rle_to_bitmap(const Rle& rle, cv::Rect window) {
  if (window.empty()) return {};
  cv::Mat columns = cv::Mat::zeros(window.width, window.height, CV_8UC1);
  int end = 0;
  for (size_t i = 1; i < rle.counts.size(); i += 2) {
    const int start = end + static_cast<int>(rle.counts[i - 1]);
    end = start + static_cast<int>(rle.counts[i]);
    for (int x = std::max(start / rle.height, window.x); x < window.br().x; ++x) {
      const int origin = x * rle.height + window.y;
      if (origin >= end) break;
      const int top = std::max(start - origin, 0);
      const int bottom = std::min(end - origin, window.height);
      if (top < bottom) std::fill_n(columns.ptr(x - window.x) + top, bottom - top, 1);
    }
  }
  return columns.t();
}

}  // namespace maskwright
