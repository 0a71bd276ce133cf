#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <fstream>
#include <system_error>

#include <maskwright/core/io/files.h>
#include <maskwright/core/io/mapped_file.h>
#include <maskwright/core/threads.h>
#include <maskwright/data/dataset.h>
#include <maskwright/data/image/formats.h>
#include <maskwright/data/image/pixels.h>
#include <maskwright/data/reading.h>

namespace maskwright {
namespace {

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

/// Calls `read` with the image's bytes, of which only those that it looks at leave the disk.
template <typename Read>
auto with_mapped_bytes(const ByteRange& range, const Read& read) {
  const MappedFile file(range.file, MappedFile::Access::kSparse);
  const std::string_view bytes = file.bytes();
  return read(range.length == 0
                  ? bytes
                  : bytes.substr(std::min<size_t>(range.offset, bytes.size()), range.length));
}

/// A label file names a page of a stack as stack.tif#3.
void settle_page(ImageRecord& image) {
  std::string& file = image.bytes.file;
  const size_t mark = file.rfind('#');
  if (mark == std::string::npos) return;
  int page = 0;
  const char* end = file.data() + file.size();
  std::error_code ignored;
  if (std::from_chars(file.data() + mark + 1, end, page).ptr != end || page < 1 ||
      std::filesystem::exists(file, ignored) ||
      !std::filesystem::exists(file.substr(0, mark), ignored)) {
    return;
  }
  file.resize(mark);
  image.page = page;
}

/// Reports why a path leads to no file, if it does not.
bool is_there(const Dataset& dataset, const ImageRecord& image, Faults& faults) {
  namespace fs = std::filesystem;
  const std::string& file = image.bytes.file;
  std::error_code error;
  const fs::file_status status = fs::status(file, error);
  if (fs::is_regular_file(status)) return true;
  std::error_code ignored;
  if (status.type() != fs::file_type::not_found) {
    faults.error("unreadable images", "{}: {} (image {} of {})", file,
                 error ? error.message() : "is a folder or a device, and no image", image.id.text,
                 dataset.name);
  } else if (fs::is_symlink(file, ignored)) {
    faults.error("missing images",
                 "{}: image {} is missing: {} is a link to {}, which is not there", dataset.name,
                 image.id.text, file, fs::read_symlink(file, ignored).string());
  } else {
    faults.error("missing images", "{}: image {} is missing: there is no file {}", dataset.name,
                 image.id.text, file);
  }
  return false;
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
  if (image.bytes.file.empty()) {
    faults.error("images without a file name", "{}: image {} has no file_name", dataset.name,
                 image.id.text);
    return false;
  }
  settle_page(image);
  if (!is_there(dataset, image, faults)) return false;
  ImageInfo info;
  try {
    info = probe_image(image);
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
  image.pages = info.pages;
  image.channels = info.channels;
  image.bits = info.bits;
  image.alpha = info.alpha;
  return true;
}

}  // namespace

std::string page_name(const std::string& name, int page) {
  return page > 0 ? fmt::format("{}#{}", name, page) : name;
}

std::string describe(const ImageRecord& image) {
  if (image.bytes.length == 0) return page_name(image.bytes.file, image.page);
  return fmt::format("{}: image {}", image.bytes.file, image.id.text);
}

ImageInfo probe_image(const ImageRecord& image) {
  if (image.page == 0) {
    if (const std::optional<ImageInfo> info = probe_quickly(image.bytes)) return *info;
  }
  return with_mapped_bytes(image.bytes, [&](std::string_view bytes) {
    return probe_image(bytes, describe(image), image.page);
  });
}

void warn_of_unused_pages(const Dataset& dataset, const DataSpec& spec, Faults& faults) {
  for (const ImageRecord& image : dataset.images) {
    if (image.pages == 1 || image.page > 0 || spec.pages_as_channels) continue;
    faults.warn("stacks of which only the first page is used",
                "{}: has {} pages and the labels of one; label each page, as {} or in a stack of "
                "masks, or set data.pages_as_channels=true",
                describe(image), image.pages, page_name(image.name, 2));
  }
}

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

StoredImage read_stored(const ImageRecord& image, StoredOptions options) {
  options.upright = image.upright;
  options.page = image.page;
  const auto decode = [&](std::string_view bytes) {
    return decode_stored(bytes, describe(image), options);
  };
  StoredImage stored =
      image.page > 0 ? with_mapped_bytes(image.bytes, decode) : decode(read_bytes(image.bytes));
  if (image.width > 0 && stored.samples.size() != image.size()) {
    refuse("{}: is {}x{}, but was labelled as {}x{}", describe(image), stored.samples.cols,
           stored.samples.rows, image.width, image.height);
  }
  return stored;
}

cv::Mat read_pixels(const ImageRecord& image, const Spec& spec) {
  return to_pixels(read_stored(image, stored_options(spec)), spec, describe(image));
}

cv::Mat read_picture(const ImageRecord& image) { return picture_of(read_stored(image)); }

cv::Mat read_image(const ImageRecord& image, int channels) {
  return to_8_bit_image(read_stored(image), channels);
}

cv::Mat read_samples(const ImageRecord& image) { return to_measurements(read_stored(image)); }

}  // namespace maskwright
