#include <cctype>
#include <charconv>
#include <optional>

#include <maskwright/data/image/codecs.h>
#include <maskwright/data/image/formats.h>

namespace maskwright {
namespace {

/// Takes the next number off `rest`, after any space and comments.
std::optional<int> take_number(std::string_view& rest, size_t most_digits = 10) {
  while (!rest.empty() && (rest[0] == '#' || std::isspace(static_cast<uint8_t>(rest[0])) != 0)) {
    rest.remove_prefix(rest[0] == '#' ? std::min(rest.find_first_of("\r\n"), rest.size()) : 1);
  }
  int number = 0;
  const auto [end, error] =
      std::from_chars(rest.data(), rest.data() + std::min(rest.size(), most_digits), number);
  if (error != std::errc() || number < 0) return {};
  rest.remove_prefix(end - rest.data());
  return number;
}

}  // namespace

cv::Mat decode_pnm(std::string_view bytes, const std::string& name) {
  const int kind = bytes[1] - '1';  // Bits, grey and colour as text, and then as bytes.
  const bool text = kind < 3;
  const bool bits = kind % 3 == 0;
  const int channels = kind % 3 == 2 ? 3 : 1;
  std::string_view rest = bytes.substr(2);
  const auto width = take_number(rest);
  const auto height = take_number(rest);
  const int most = bits ? 1 : take_number(rest).value_or(0);
  if (!width || !height || most < 1 || most > 65535 || rest.empty()) return {};
  const cv::Size size = checked_size(*width, *height, name);
  rest.remove_prefix(1);
  const size_t depth = most > 255 ? 2 : 1;
  const size_t samples = size_t{1} * size.width * channels;
  const size_t stride = text ? samples : bits ? (samples + 7) / 8 : samples * depth;
  if (rest.size() < stride * size.height) return {};

  cv::Mat pixels(size, CV_MAKETYPE(depth == 2 ? CV_16U : CV_8U, channels));
  for (int y = 0; y < size.height; ++y) {
    const auto* row = reinterpret_cast<const uint8_t*>(rest.data()) + (text ? 0 : y * stride);
    for (size_t x = 0; x < samples; ++x) {
      int value = 0;
      if (text) {
        const auto number = take_number(rest, bits ? 1 : 10);
        if (!number) return {};
        value = std::min(*number, most);
        if (!bits && depth == 1) value = value * 255 / most;
      } else if (bits) {
        value = (row[x / 8] >> (7 - x % 8)) & 1;
      } else {
        value = depth == 1 ? row[x] : row[2 * x] << 8 | row[2 * x + 1];
      }
      if (depth == 2) {
        pixels.ptr<uint16_t>(y)[x] = value;
      } else {
        pixels.ptr(y)[x] = bits ? 255 * (1 - value) : value;
      }
    }
  }
  return pixels;
}

}  // namespace maskwright
