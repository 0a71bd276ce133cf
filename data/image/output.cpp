#include <maskwright/core/error.h>
#include <maskwright/core/io/files.h>
#include <maskwright/core/spec/value.h>
#include <maskwright/core/text.h>
#include <maskwright/data/image/formats.h>
#include <maskwright/data/image/image.h>
#include <maskwright/data/image/output.h>

namespace maskwright {

using namespace std::string_literals;

namespace {

std::string big_endian(size_t number, int bytes) {
  std::string text;
  while (bytes-- > 0) text += static_cast<char>(number >> (8 * bytes));
  return text;
}

std::string encode_for(const std::filesystem::path& file, const cv::Mat& image) {
  return encode_image(image, spec_detail::lower_case(file.extension().string()));
}

/// In a comment just before the image's end.
std::string with_seal(std::string bytes, std::string_view kind) {
  const bool png = is_png(bytes);
  if (!png && !is_jpeg(bytes)) return bytes;
  const std::string end = bytes.substr(bytes.size() - (png ? 12 : 2));
  bytes.resize(bytes.size() - end.size());
  const size_t length = seal_for({}, kind, 0).size();
  if (!png) return sealed(bytes + "\xff\xfe" + big_endian(length + 2, 2), kind, end);
  const std::string keyword = "Software\0"s;
  bytes += big_endian(keyword.size() + length, 4);
  const size_t chunk = bytes.size();
  bytes += "tEXt" + keyword;
  bytes += seal_for(bytes, kind, 4 + end.size());
  return bytes + big_endian(crc32_of(std::string_view(bytes).substr(chunk)), 4) + end;
}

/// Whether our encoder gives these bytes again: all of a PNG, and all before a JPEG's pixels.
bool is_encoded_as_ours(std::string_view bytes) {
  if (!is_png(bytes) && !is_jpeg(bytes)) return false;
  try {
    const std::string again =
        encode_image(decode_samples(bytes, "", false), is_png(bytes) ? ".png" : ".jpg");
    return is_png(bytes) ? bytes == again
                         : bytes.starts_with(again.substr(0, again.rfind("\xff\xda")));
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

void write_image(const std::filesystem::path& file, const cv::Mat& image, std::string_view kind) {
  write_file(file, with_seal(encode_for(file, image), kind));
}

Recognizer image_of_kind(std::string kind, bool vouched) {
  return sealed_as(std::move(kind), vouched ? is_encoded_as_ours : Recognizer());
}

bool holds_unsealed(const std::filesystem::path& file, const cv::Mat& image) {
  return read_file(file) == encode_for(file, image);
}

}  // namespace maskwright
