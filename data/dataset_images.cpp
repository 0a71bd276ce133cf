#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <system_error>

#include <maskwright/core/io/files.h>
#include <maskwright/core/io/mapped_file.h>
#include <maskwright/core/threads.h>
#include <maskwright/data/dataset.h>
#include <maskwright/data/image/formats.h>
#include <maskwright/data/reading.h>

namespace maskwright {
namespace {

std::string describe(const ImageRecord& image) {
  if (image.bytes.length == 0) return image.bytes.file;
  return fmt::format("{}: image {}", image.bytes.file, image.id.text);
}

/// Two small reads settle most images, and unlike mappings they do not hold up other threads.
std::optional<ImageInfo> probe_quickly(const ByteRange& range) {
  constexpr off_t kHead = 8192;
  constexpr off_t kTail = 256;
  const int file = ::open(range.file.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return std::nullopt;
  const auto start = static_cast<off_t>(range.offset);
  const off_t end =
      range.length > 0 ? start + static_cast<off_t>(range.length) : ::lseek(file, 0, SEEK_END);
  std::string head(kHead, '\0');
  std::string tail(kTail, '\0');
  const bool read = end - start >= kHead + kTail &&
                    ::pread(file, head.data(), kHead, start) == kHead &&
                    ::pread(file, tail.data(), kTail, end - kTail) == kTail;
  ::close(file);
  return read ? probe_ends(std::move(head), tail) : std::nullopt;
}

ImageInfo probe(const ImageRecord& image) {
  if (const std::optional<ImageInfo> info = probe_quickly(image.bytes)) return *info;
  const MappedFile file(image.bytes.file, MappedFile::Access::kSparse);
  std::string_view bytes = file.bytes();
  if (image.bytes.length > 0) {
    bytes = bytes.substr(std::min<size_t>(image.bytes.offset, bytes.size()), image.bytes.length);
  }
  return probe_image(bytes, describe(image));
}

/// The size that the annotations were made for, if they tell.
cv::Size stated_size(const Dataset& dataset, const ImageRecord& image) {
  if (image.width > 0) return image.size();
  for (const Object& object : dataset.objects_of(image)) {
    if (object.outline.kind == MaskKind::kRuns)
      return {object.outline.width, object.outline.height};
  }
  return {};
}

bool check_image(const Dataset& dataset, ImageRecord& image, Faults& faults) {
  std::error_code ignored;
  if (image.bytes.file.empty()) {
    faults.error("images without a file name", "{}: image {} has no file_name", dataset.name,
                 image.id.text);
    return false;
  }
  if (!std::filesystem::is_regular_file(image.bytes.file, ignored)) {
    faults.error("missing images", "{}: image {} is missing: there is no file {}", dataset.name,
                 image.id.text, image.bytes.file);
    return false;
  }
  ImageInfo info;
  try {
    info = probe(image);
  } catch (const InputError& error) {
    faults.error("unreadable images", "{} (image {} of {})", error.what(), image.id.text,
                 dataset.name);
    return false;
  }

  const cv::Size stated = stated_size(dataset, image);
  cv::Size size = info.upright();
  if (stated != size && stated == info.stored) {
    faults.warn(
        "images labelled without their EXIF rotation",
        "{}: image {} is {}x{} only without the EXIF rotation of {}, so its stored pixels are used",
        dataset.name, image.id.text, stated.width, stated.height, describe(image));
    image.upright = false;
    size = stated;
  }
  cv::Size unlike = stated.empty() ? size : stated;
  for (const Object& object : dataset.objects_of(image)) {
    const cv::Size mask(object.outline.width, object.outline.height);
    if (object.outline.kind == MaskKind::kRuns && mask != size) unlike = mask;
  }
  if (unlike != size) {
    faults.error(
        "images of another size than stated",
        "{}: image {} is labelled as {}x{}, but {} is {}x{}; was it resized after labelling?",
        dataset.name, image.id.text, unlike.width, unlike.height, describe(image), size.width,
        size.height);
    return false;
  }
  image.width = size.width;
  image.height = size.height;
  return true;
}

}  // namespace

void check_images(Dataset& dataset, Faults& faults) {
  std::vector<uint8_t> sound(dataset.images.size());
  parallel_for(sound.size(),
               [&](size_t i) { sound[i] = check_image(dataset, dataset.images[i], faults); });
  keep_images(dataset, sound);
}

std::string read_bytes(const ByteRange& range) {
  if (range.length == 0) return read_file(range.file);
  std::ifstream stream(range.file, std::ios::binary);
  if (!stream) refuse("{}: {}", range.file, std::generic_category().message(errno));
  std::string bytes(range.length, '\0');
  stream.seekg(static_cast<std::streamoff>(range.offset));
  if (!stream.read(bytes.data(), static_cast<std::streamsize>(bytes.size()))) {
    refuse("{}: ends before byte {}; has it changed since the run began?", range.file,
           range.offset + range.length);
  }
  return bytes;
}

cv::Mat read_image(const ImageRecord& image, int channels) {
  cv::Mat pixels =
      decode_image(read_bytes(image.bytes), describe(image), {channels, image.upright});
  if (image.width > 0 && pixels.size() != image.size()) {
    refuse("{}: is {}x{}, but was labelled as {}x{}", describe(image), pixels.cols, pixels.rows,
           image.width, image.height);
  }
  return pixels;
}

}  // namespace maskwright
