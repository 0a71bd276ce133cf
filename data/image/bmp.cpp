#include <algorithm>
#include <array>
#include <bit>

#include <maskwright/data/image/codecs.h>
#include <maskwright/data/image/formats.h>

namespace maskwright {
namespace {

enum Compression : uint8_t { kPlain, kRuns8, kRuns4, kBitFields };

constexpr size_t kFileHeader = 14;
constexpr size_t kOs2Header = 12;

uint32_t field(std::string_view bytes, size_t at, size_t length) {
  return number_at(bytes, at, length, false);
}

/// Sample `index` of those of `bits` each that `data` holds, the first in the highest bits.
uint8_t packed(std::string_view data, size_t index, size_t bits) {
  const size_t at = index * bits;
  return (static_cast<uint8_t>(data[at / 8]) >> (8 - bits - at % 8)) & ((1 << bits) - 1);
}

/// A palette's indices from run-length codes. Pixels that the codes skip are 0.
cv::Mat expand_runs(std::string_view data, cv::Size size, size_t bits) {
  cv::Mat indices = cv::Mat::zeros(size, CV_8UC1);
  int64_t x = 0;
  int y = 0;
  const auto put = [&](uint8_t index) {
    if (x < size.width) indices.ptr(y)[x] = index;
    ++x;
  };
  while (y < size.height) {
    if (data.size() < 2) return {};
    const std::string_view pair = data.substr(0, 2);
    const size_t count = packed(pair, 0, 8);
    const size_t code = packed(pair, 1, 8);
    data.remove_prefix(2);
    if (count > 0) {
      for (size_t i = 0; i < count; ++i) put(packed(pair.substr(1), i % (8 / bits), bits));
    } else if (code == 0) {  // The row's end.
      x = 0;
      ++y;
    } else if (code == 1) {  // The image's end.
      break;
    } else {
      const size_t length = code == 2 ? 2 : (code * bits + 15) / 16 * 2;
      if (data.size() < length) return {};
      if (code == 2) {  // A jump.
        x += packed(data, 0, 8);
        y += packed(data, 1, 8);
      } else {
        for (size_t i = 0; i < code; ++i) put(packed(data, i, bits));
      }
      data.remove_prefix(length);
    }
  }
  return indices;
}

cv::Mat unpack(std::string_view data, cv::Size size, size_t stride, size_t bits) {
  cv::Mat indices(size, CV_8UC1);
  for (int y = 0; y < size.height; ++y) {
    const std::string_view row = data.substr(y * stride);
    for (int x = 0; x < size.width; ++x) indices.ptr(y)[x] = packed(row, x, bits);
  }
  return indices;
}

/// Grey if all of the palette is.
cv::Mat through_palette(const cv::Mat& indices, std::string_view palette, size_t entry) {
  cv::Mat table = cv::Mat::zeros(1, 256, CV_8UC3);
  bool grey = true;
  for (size_t i = 0; i < std::min<size_t>(palette.size() / entry, 256); ++i) {
    auto& color = table.ptr<cv::Vec3b>()[i];
    for (int c = 0; c < 3; ++c) color[c] = palette[i * entry + 2 - c];
    grey = grey && color[0] == color[1] && color[1] == color[2];
  }
  cv::Mat pixels = indices;
  if (grey) {
    cv::extractChannel(table.clone(), table, 0);
  } else {
    cv::merge(std::vector(3, indices), pixels);
  }
  cv::LUT(pixels, table, pixels);
  return pixels;
}

/// One channel for each of `masks`, which say where in a pixel's bits it is.
cv::Mat through_masks(std::string_view data, cv::Size size, size_t stride, size_t length,
                      const std::vector<uint32_t>& masks) {
  if (std::ranges::count(masks, 0) > 0) return {};
  cv::Mat pixels(size, CV_8UC(static_cast<int>(masks.size())));
  for (int y = 0; y < size.height; ++y) {
    uint8_t* sample = pixels.ptr(y);
    for (int x = 0; x < size.width; ++x) {
      uint32_t pixel = 0;
      std::copy_n(data.data() + y * stride + x * length, length, reinterpret_cast<char*>(&pixel));
      for (const uint32_t mask : masks) *sample++ = (pixel & mask) << std::countl_zero(mask) >> 24;
    }
  }
  return pixels;
}

}  // namespace

cv::Mat decode_bmp(std::string_view bytes, const std::string& name, bool alpha) {
  const size_t start = field(bytes, 10, 4);
  const size_t header = field(bytes, kFileHeader, 4);
  const bool os2 = header == kOs2Header;
  if ((!os2 && header < 36) || start > bytes.size() || kFileHeader + header > start) return {};
  const auto width = static_cast<int32_t>(field(bytes, 18, os2 ? 2 : 4));
  const auto height = static_cast<int32_t>(os2 ? field(bytes, 20, 2) : field(bytes, 22, 4));
  const size_t bits = field(bytes, os2 ? 24 : 28, 2);
  const uint32_t compression = os2 ? 0 : field(bytes, 30, 4);
  const bool runs = (compression == kRuns8 && bits == 8) || (compression == kRuns4 && bits == 4);
  const bool fields = compression == kBitFields && (bits == 16 || bits == 32);
  if (std::ranges::count(std::array<size_t, 6>{1, 4, 8, 16, 24, 32}, bits) == 0 ||
      (compression != kPlain && !runs && !fields)) {
    return {};
  }
  const cv::Size size = checked_size(width, std::abs(int64_t{height}), name);
  const std::string_view data = bytes.substr(start);
  const size_t stride = (size.width * bits + 31) / 32 * 4;
  if (!runs && data.size() < stride * size.height) return {};

  cv::Mat pixels;
  if (bits <= 8) {
    const size_t entry = os2 ? 3 : 4;
    const size_t used = os2 ? 0 : field(bytes, 46, 4);
    const size_t length = (used > 0 ? used : size_t{1} << bits) * entry;
    pixels = runs ? expand_runs(data, size, bits) : unpack(data, size, stride, bits);
    if (pixels.empty()) return {};
    pixels = through_palette(pixels, bytes.substr(kFileHeader + header, length), entry);
  } else {
    std::vector<uint32_t> masks{0xff0000, 0xff00, 0xff};
    if (bits == 16) masks = {0x7c00, 0x3e0, 0x1f};
    if (fields) masks = {field(bytes, 54, 4), field(bytes, 58, 4), field(bytes, 62, 4)};
    if (fields && alpha && header >= 56 && field(bytes, 66, 4) != 0) {
      masks.push_back(field(bytes, 66, 4));
    }
    pixels = through_masks(data, size, stride, bits / 8, masks);
  }
  if (height > 0 && !pixels.empty()) cv::flip(pixels, pixels, 0);
  return pixels;
}

}  // namespace maskwright
