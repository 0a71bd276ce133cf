#include <maskwright/core/limits.h>
#include <maskwright/core/log.h>
#include <maskwright/data/image/formats.h>
#include <maskwright/data/image/image.h>
#include <maskwright/data/image/tiff.h>

namespace maskwright {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kJpegEnd = "\xff\xd9";
constexpr std::string_view kPngEnd = "IEND\xae\x42\x60\x82";

int exif_orientation(std::string_view tiff) {
  constexpr uint32_t kOrientationTag = 0x112;
  constexpr size_t kEntryBytes = 12;
  const bool big_endian = tiff.starts_with("MM");
  const size_t directory = number_at(tiff, 4, 4, big_endian);
  const size_t entries = number_at(tiff, directory, 2, big_endian);
  for (size_t i = 0; i < entries; ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes;
    if (number_at(tiff, entry, 2, big_endian) != kOrientationTag) continue;
    const auto value = static_cast<int>(number_at(tiff, entry + 8, 2, big_endian));
    return value >= 1 && value <= 8 ? value : 1;
  }
  return 1;
}

/// A JPEG's or PNG's sides have 32 bits at most.
cv::Size size_at(std::string_view bytes, size_t width_at, size_t height_at, size_t length,
                 const std::string& name) {
  return checked_size(static_cast<int64_t>(number_at(bytes, width_at, length)),
                      static_cast<int64_t>(number_at(bytes, height_at, length)), name);
}

ImageInfo probe_jpeg(std::string_view bytes, const std::string& name) {
  constexpr uint32_t kScan = 0xda;
  constexpr uint32_t kExif = 0xe1;
  ImageInfo info{.lossy = true};
  for (size_t at = 2; (at = bytes.find('\xff', at)) != std::string_view::npos;) {
    const uint64_t marker = number_at(bytes, at + 1, 1);
    if (marker == 0xff || marker <= 1 || (marker >= 0xd0 && marker <= 0xd9)) {
      ++at;  // Filling, or a marker without a segment.
      continue;
    }
    const size_t length = number_at(bytes, at + 2, 2);
    if (length < 2 || at + 2 + length > bytes.size()) break;
    const std::string_view segment = bytes.substr(at + 4, length - 2);
    at += 2 + length;
    // Of c0 to cf, all but three tables start a frame.
    if (marker >> 4U == 0xc && marker != 0xc4 && marker != 0xc8 && marker != 0xcc) {
      info.stored = size_at(segment, 3, 1, 2, name);
      info.channels = number_at(segment, 5, 1) == 1 ? 1 : 3;
    } else if (marker == kExif && segment.starts_with("Exif\0\0"sv)) {
      info.orientation = exif_orientation(segment.substr(6));
    } else if (marker == kScan) {
      // The end marker never occurs inside a scan; phones put more data after it.
      if (info.stored.empty() || bytes.substr(at).rfind(kJpegEnd) == std::string_view::npos) break;
      return info;
    }
  }
  refuse_cut_off(name);
}

ImageInfo probe_png(std::string_view bytes, const std::string& name) {
  if (bytes.rfind(kPngEnd) == std::string_view::npos) refuse_cut_off(name);
  const std::string_view header = find_png_chunk(bytes, "IHDR");
  const uint64_t color_type = number_at(header, 9, 1);
  const bool alpha = (color_type & 4U) != 0;
  return {.stored = size_at(header, 0, 4, 4, name),
          .orientation = exif_orientation(find_png_chunk(bytes, "eXIf")),
          .channels = ((color_type & 2U) != 0 ? 3 : 1) + (alpha ? 1 : 0),
          .bits = number_at(header, 8, 1) == 16 ? 16 : 8,
          .alpha = alpha};
}

}  // namespace

uint64_t number_at(std::string_view bytes, uint64_t at, size_t length, bool big_endian) {
  if (at > bytes.size() || length > bytes.size() - at) return 0;
  uint64_t value = 0;
  for (size_t i = 0; i < length; ++i) {
    value = value << 8U | static_cast<uint8_t>(bytes[at + (big_endian ? i : length - 1 - i)]);
  }
  return value;
}

void refuse_cut_off(const std::string& name) {
  refuse("{}: the image is truncated; copy it again", name);
}

cv::Size checked_size(int64_t width, int64_t height, const std::string& name) {
  constexpr auto kMaxSide = static_cast<int64_t>(kMaxCoordinate);
  if (width < 1 || height < 1 || std::max(width, height) > kMaxSide ||
      width > kMaxImagePixels / height) {
    refuse("{}: the image is said to be {}x{}; the limit is 1 to {} pixels, and {} a side", name,
           width, height, kMaxImagePixels, kMaxSide);
  }
  return {static_cast<int>(width), static_cast<int>(height)};
}

std::string_view find_webp_chunk(std::string_view bytes, std::string_view type) {
  if (!bytes.starts_with("RIFF") || bytes.size() < 12 || bytes.substr(8, 4) != "WEBP") return {};
  for (size_t at = 12; at + 8 <= bytes.size();) {
    const size_t length = number_at(bytes, at + 4, 4, /*big_endian=*/false);
    if (bytes.substr(at, 4) == type) return bytes.substr(at + 8, length);
    at += 8 + length + length % 2;
  }
  return {};
}

int webp_orientation(std::string_view bytes) {
  const std::string_view exif = find_webp_chunk(bytes, "EXIF");
  return exif_orientation(exif.substr(exif.starts_with("Exif\0\0"sv) ? 6 : 0));
}

bool is_tiff(std::string_view bytes) {
  const std::string_view start = bytes.substr(0, 4);
  return start == "II*\0"sv || start == "MM\0*"sv || start == "II+\0"sv || start == "MM\0+"sv;
}

bool is_jpeg(std::string_view bytes) { return bytes.starts_with("\xff\xd8\xff"); }
bool is_png(std::string_view bytes) { return bytes.starts_with("\x89PNG\r\n\x1a\n"); }

std::string_view find_png_chunk(std::string_view bytes, std::string_view type) {
  for (size_t at = 8; at + 12 <= bytes.size();) {
    const size_t length = number_at(bytes, at, 4);
    if (at + 12 + length > bytes.size() || bytes.substr(at + 4, 4) == "IDAT") break;
    if (bytes.substr(at + 4, 4) == type) return bytes.substr(at + 8, length);
    at += 12 + length;
  }
  return {};
}

std::optional<ImageInfo> probe_ends(std::string head, std::string_view tail) {
  const bool png = is_png(head) && head.find("IDAT") != std::string::npos;
  const std::string_view end = png ? kPngEnd : kJpegEnd;
  if (!(png || is_jpeg(head)) || tail.rfind(end) == std::string_view::npos) return std::nullopt;
  try {
    return probe_image(head.append(end), "");
  } catch (const InputError&) {
    return std::nullopt;  // The header is longer, or faulty: the whole file tells which.
  }
}

ImageInfo probe_image(std::string_view bytes, const std::string& name, int page) {
  if (is_tiff(bytes)) return probe_tiff(bytes, name, page);
  if (page > 1) refuse("{}: there is no page {}; only a TIFF has more than one", name, page);
  if (is_jpeg(bytes)) return probe_jpeg(bytes, name);
  if (is_png(bytes)) return probe_png(bytes, name);
  const StoredImage image = decode_stored(bytes, name, {.upright = false, .alpha = true});
  return {.stored = image.samples.size(),
          .orientation = webp_orientation(bytes),
          .channels = image.samples.channels(),
          .bits = static_cast<int>(8 * image.samples.elemSize1()),
          .alpha = image.alpha};
}

}  // namespace maskwright
