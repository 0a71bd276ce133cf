#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <vector>

#include <maskwright/core/limits.h>
#include <maskwright/core/log.h>
#include <maskwright/data/image/tiff.h>
#include <maskwright/data/image/tiff_file.h>
#include <maskwright/data/image/tiff_stack.h>

namespace maskwright {
namespace {

constexpr uint32_t kNoDataTag = 42113;  // GDAL's.

/// What a directory says of its pixels.
struct Page {
  cv::Size size;
  int samples = 1;
  int bits = 8;
  int format = SAMPLEFORMAT_UINT;
  int photometric = PHOTOMETRIC_MINISBLACK;
  bool rendered = false;  // Its colours are not RGB, and libtiff makes them so.

  bool operator==(const Page&) const = default;

  [[nodiscard]] bool is_cmyk() const {
    return photometric == PHOTOMETRIC_SEPARATED && samples >= 4 && format == SAMPLEFORMAT_UINT &&
           (bits == 8 || bits == 16);
  }
  [[nodiscard]] int channels() const { return rendered || is_cmyk() ? 3 : samples; }

  /// The narrowest of OpenCV's types that holds the samples.
  [[nodiscard]] int depth() const {
    const bool is_signed = format == SAMPLEFORMAT_INT;
    if (rendered) return CV_8U;
    if (format == SAMPLEFORMAT_IEEEFP) return bits == 64 ? CV_64F : CV_32F;
    if (bits <= 8) return is_signed ? CV_8S : CV_8U;
    if (bits <= 16) return is_signed ? CV_16S : CV_16U;
    return bits < (is_signed ? 33 : 32) ? CV_32S : CV_64F;
  }
};

/// Whole bytes are in the machine's order by now; other samples are packed from the highest bit.
double integer_at(const uint8_t* row, int64_t index, const Page& page) {
  uint64_t value = 0;
  if (page.bits % 8 == 0) {
    std::memcpy(&value, row + index * (page.bits / 8), page.bits / 8);
  } else {
    const int64_t end = (index + 1) * page.bits;
    for (int64_t byte = index * page.bits / 8; byte * 8 < end; ++byte)
      value = value << 8U | row[byte];
    value >>= (8 - end % 8) % 8;
  }
  const int spare = 64 - page.bits;
  value <<= spare;
  return page.format == SAMPLEFORMAT_INT ? static_cast<double>(static_cast<int64_t>(value) >> spare)
                                         : static_cast<double>(value >> spare);
}

/// `count` samples from each row of `bytes`, in the page's type. It may share their memory.
cv::Mat unpack(uint8_t* bytes, int rows, size_t row_bytes, int count, const Page& page) {
  const int depth = page.depth();
  const bool floats = page.format == SAMPLEFORMAT_IEEEFP;
  if (page.bits == 8 * CV_ELEM_SIZE1(depth) && (floats || depth != CV_64F)) {
    return {rows, count, depth, bytes};
  }
  cv::Mat values(rows, count, depth);
  if (floats) {
    cv::Mat(rows, count, CV_16F, bytes).convertTo(values, depth);
    return values;
  }
  cv::Mat_<double> line(1, count);
  for (int y = 0; y < rows; ++y) {
    for (int i = 0; i < count; ++i) line(i) = integer_at(bytes + y * row_bytes, i, page);
    line.convertTo(values.row(y), depth);
  }
  return values;
}

cv::Mat cmyk_to_rgb(const cv::Mat& inks, double full) {
  std::vector<cv::Mat> planes;
  cv::split(inks, planes);
  for (int i = 0; i < 3; ++i) cv::multiply(full - planes[i], full - planes[3], planes[i], 1 / full);
  cv::Mat rgb;
  cv::merge(planes.data(), 3, rgb);
  return rgb;
}

class Reader {
 public:
  Reader(std::string_view bytes, const std::string& name) : name_(name), file_(bytes) {
    if (bytes.size() < 16) refuse_cut_off(name);
    directories_ = tiff_directories(bytes, name);
    if (file_.get() == nullptr) fail();
    go_to(0);
    stack_ = describe_stack(file_.text(TIFFTAG_IMAGEDESCRIPTION), std::ssize(directories_),
                            page_.size, page_.samples);
    if (stack_.pages > std::ssize(directories_)) settle_bare_pages();
  }

  /// Goes to the image's first page.
  ImageInfo open_image(int number) {
    // Slices are often saved as channels. Asked for by number, such a page is an image.
    if (number > 0 && stack_.images() == 1 && !stack_.of_rows) stack_ = {.pages = stack_.pages};
    if (number > stack_.images()) {
      refuse("{}: there is no page {}, only {}", name_, number, stack_.images());
    }
    image_ = std::max(number - 1, 0);
    go_to(stack_.page_of(image_, 0));
    const int orientation = file_.tag<uint16_t>(TIFFTAG_ORIENTATION, 1);
    ImageInfo info{.stored = page_.size,
                   .orientation = orientation >= 1 && orientation <= 8 ? orientation : 1,
                   .pages = static_cast<int>(stack_.images()),
                   .bits = page_.rendered ? 8 : page_.bits,
                   .alpha = stack_.parts == 1 && has_alpha(),
                   .paged_channels = stack_.of_rows ? 1 : static_cast<int>(stack_.parts)};
    int64_t channels = page_.channels() * stack_.parts;
    if (stack_.of_rows) {
      info.stored = checked_size(page_.size.height, stack_.parts, name_);
      channels = page_.size.width;
    } else if (has_palette()) {
      channels = 3;
    }
    check_amount(info.stored, channels);
    info.channels = static_cast<int>(channels);
    return info;
  }

  /// Whether the file holds all that this page and the last point to.
  void check_whole() {
    check_page_is_whole();
    go_to(stack_.page_of(image_, stack_.parts - 1));
    check_page_is_whole();
  }

  /// The open image and the `images` - 1 after it, as its further channels.
  StoredImage read(int64_t images) {
    const Page first = page_;
    StoredImage image{.bits = first.rendered ? 8 : first.bits,
                      .alpha = images * stack_.parts == 1 && has_alpha(),
                      .from_pages = !stack_.of_rows && stack_.parts > 1,
                      .no_data = no_data()};
    if (images == 1 && has_palette()) image.palette = palette();
    std::vector<cv::Mat> planes;
    for (int64_t i = image_; i < image_ + images; ++i) {
      std::vector<cv::Mat> rows;
      for (int64_t part = 0; part < stack_.parts; ++part) {
        go_to(stack_.page_of(i, part));
        if (page_ != first) {
          refuse("{}: its pages differ in size or type, so they cannot be one image", name_);
        }
        const cv::Mat pixels = read_page();
        stack_.of_rows ? rows.push_back(pixels.reshape(pixels.cols, 1)) : planes.push_back(pixels);
      }
      if (!rows.empty()) cv::vconcat(rows, planes.emplace_back());
    }
    if (planes.size() == 1) {
      image.samples = planes[0];
    } else {
      cv::merge(planes, image.samples);
    }
    return image;
  }

  void check_amount(cv::Size size, int64_t channels) const {
    if (channels > kMaxStoredChannels) {
      refuse("{}: has {} channels; the limit is {}", name_, channels, kMaxStoredChannels);
    }
    const int64_t bytes = int64_t{size.width} * size.height * channels *
                          static_cast<int64_t>(CV_ELEM_SIZE1(page_.depth()));
    if (bytes > kMaxImageBytes) {
      refuse("{}: {}x{} pixels of {} channels take {} bytes; the limit is {}", name_, size.width,
             size.height, channels, bytes, kMaxImageBytes);
    }
  }

 private:
  [[noreturn]] void fail() const {
    if (file_.state.ran_out) refuse_cut_off(name_);
    const std::string& complaint = file_.state.complaint;
    // Such as "Horizontal differencing "Predictor" not supported with 12-bit samples".
    for (const char* words : {"not supported", "nsupported", "an not handle", "annot handle"}) {
      if (complaint.find(words) == std::string::npos) continue;
      refuse("{}: is a kind of TIFF that libtiff does not read ({}); save it uncompressed", name_,
             complaint);
    }
    refuse("{}: the image is damaged: {}", name_,
           complaint.empty() ? "libtiff cannot decode it" : complaint);
  }

  void go_to(int64_t page) {
    const bool bare = page >= std::ssize(directories_);
    const uint64_t directory = directories_[bare ? 0 : page];
    file_.state.shift = 0;
    if (TIFFCurrentDirOffset(file_.get()) != directory &&
        TIFFSetSubDirectory(file_.get(), directory) == 0) {
      fail();
    }
    file_.state = {.bytes = file_.state.bytes, .at = file_.state.at};
    page_ = describe_page();
    if (bare) file_.state.shift = page * page_bytes();
  }

  [[nodiscard]] uint64_t page_bytes() const {
    return (uint64_t{1} * page_.size.width * page_.samples * page_.bits + 7) / 8 *
           page_.size.height;
  }

  /// Pages without a directory follow the first one's pixels.
  void settle_bare_pages() {
    if (file_.tag<uint16_t>(TIFFTAG_COMPRESSION) != COMPRESSION_NONE ||
        TIFFIsTiled(file_.get()) != 0 ||
        static_cast<uint64_t>(stack_.pages) > file_.state.bytes.size() / page_bytes()) {
      // Programs that save one page of a stack copy its description.
      if (file_.state.bytes.size() > 2 * page_bytes() + (1U << 20U)) refuse_cut_off(name_);
      stack_ = {};
    }
    if (stack_.pages > kMaxPages) {
      refuse("{}: has more pages than the limit of {}; split the stack", name_, kMaxPages);
    }
  }

  [[nodiscard]] Page describe_page() const {
    Page page{checked_size(file_.tag<uint32_t>(TIFFTAG_IMAGEWIDTH),
                           file_.tag<uint32_t>(TIFFTAG_IMAGELENGTH), name_),
              file_.tag<uint16_t>(TIFFTAG_SAMPLESPERPIXEL, 1),
              file_.tag<uint16_t>(TIFFTAG_BITSPERSAMPLE, 1),
              file_.tag<uint16_t>(TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT),
              file_.tag<uint16_t>(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK)};
    if (page.format == SAMPLEFORMAT_VOID) page.format = SAMPLEFORMAT_UINT;
    const bool floats = page.format == SAMPLEFORMAT_IEEEFP;
    if (page.format > SAMPLEFORMAT_IEEEFP) {
      refuse("{}: its samples are complex numbers; save their parts or their magnitude", name_);
    }
    if (page.bits != 64 &&
        (floats ? page.bits != 16 && page.bits != 32 : page.bits < 1 || page.bits > 32)) {
      refuse("{}: has {}-bit {} samples; save it with 32 bits", name_, page.bits,
             floats ? "floating-point" : "integer");
    }
    if (const auto slices = file_.tag<uint32_t>(TIFFTAG_IMAGEDEPTH, 1); slices > 1) {
      refuse("{}: is a volume of {} slices in one page; save each slice as a page", name_, slices);
    }
    if (const auto scheme = file_.tag<uint16_t>(TIFFTAG_COMPRESSION, COMPRESSION_NONE);
        TIFFIsCODECConfigured(scheme) == 0) {
      refuse(
          "{}: its compression (TIFF's number {}) is not among libtiff's; save it with LZW, "
          "deflate or none",
          name_, scheme);
    }
    std::array<char, 1024> ignored{};
    page.rendered = page.photometric > PHOTOMETRIC_MASK &&
                    (page.bits == 8 || page.photometric != PHOTOMETRIC_SEPARATED) &&
                    TIFFRGBAImageOK(file_.get(), ignored.data()) != 0;
    return page;
  }

  [[nodiscard]] bool has_alpha() const {
    uint16_t count = 0;
    const uint16_t* kinds = nullptr;
    return page_.channels() == page_.samples && page_.samples > 1 &&
           TIFFGetField(file_.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds) != 0 && count > 0 &&
           kinds[count - 1] != EXTRASAMPLE_UNSPECIFIED;
  }

  /// Deeper samples are measurements, and their palette only a way to show them.
  [[nodiscard]] bool has_palette() const {
    return page_.photometric == PHOTOMETRIC_PALETTE && page_.depth() == CV_8U && stack_.parts == 1;
  }

  [[nodiscard]] std::vector<cv::Vec3b> palette() const {
    const uint16_t* red = nullptr;
    const uint16_t* green = nullptr;
    const uint16_t* blue = nullptr;
    if (TIFFGetField(file_.get(), TIFFTAG_COLORMAP, &red, &green, &blue) == 0) return {};
    const int count = 1 << page_.bits;
    int shift = 0;  // Some programs write 8-bit colours.
    for (int i = 0; i < count; ++i) shift = (red[i] | green[i] | blue[i]) > 255 ? 8 : shift;
    std::vector<cv::Vec3b> colors;
    for (int i = 0; i < count; ++i)
      colors.emplace_back(red[i] >> shift, green[i] >> shift, blue[i] >> shift);
    return colors;
  }

  [[nodiscard]] std::optional<double> no_data() const {
    std::string text = file_.text(kNoDataTag);
    std::erase(text, ' ');
    double value = 0;
    const bool read =
        std::from_chars(text.data(), text.data() + text.size(), value).ec == std::errc();
    return read ? std::optional(value) : std::nullopt;
  }

  void check_page_is_whole() const {
    TIFF* tiff = file_.get();
    const bool tiled = TIFFIsTiled(tiff) != 0;
    const uint64_t size = file_.state.bytes.size();
    const uint32_t blocks = tiled ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
    for (uint32_t i = 0; i < blocks; ++i) {
      uint64_t length = TIFFGetStrileByteCount(tiff, i);
      // Some programs state a whole strip's length for a shorter last one.
      if (!tiled && i + 1 == blocks &&
          file_.tag<uint16_t>(TIFFTAG_COMPRESSION) == COMPRESSION_NONE) {
        const uint32_t rows = std::max(file_.tag<uint32_t>(TIFFTAG_ROWSPERSTRIP), 1U);
        length = std::min(length, TIFFVStripSize64(tiff, (page_.size.height - 1) % rows + 1));
      }
      if (length > size || TIFFGetStrileOffset(tiff, i) + file_.state.shift > size - length) {
        refuse_cut_off(name_);
      }
    }
  }

  cv::Mat read_page() {
    check_amount(page_.size, page_.samples);
    const cv::Size block = block_size();
    cv::Mat pixels = page_.rendered ? render() : read_blocks(block);
    if (file_.state.made_up) fail();
    if (!page_.rendered && page_.is_cmyk()) return cmyk_to_rgb(pixels, (1 << page_.bits) - 1);
    if (page_.photometric == PHOTOMETRIC_MINISWHITE && page_.depth() == CV_8U &&
        page_.samples == 1) {
      pixels = ((1 << page_.bits) - 1) - pixels;
    }
    return pixels;
  }

  /// Of a tile or a strip.
  [[nodiscard]] cv::Size block_size() const {
    if (TIFFIsTiled(file_.get()) == 0) {
      return {page_.size.width,
              static_cast<int>(std::clamp<uint32_t>(file_.tag<uint32_t>(TIFFTAG_ROWSPERSTRIP), 1,
                                                    page_.size.height))};
    }
    const cv::Size tile = checked_size(file_.tag<uint32_t>(TIFFTAG_TILEWIDTH),
                                       file_.tag<uint32_t>(TIFFTAG_TILELENGTH), name_);
    check_amount(tile, page_.samples);
    return tile;
  }

  cv::Mat render() {
    cv::Mat rgba(page_.size, CV_8UC4);
    // Asked for the file's own orientation, libtiff turns nothing.
    if (TIFFReadRGBAImageOriented(file_.get(), rgba.cols, rgba.rows, rgba.ptr<uint32_t>(),
                                  file_.tag<uint16_t>(TIFFTAG_ORIENTATION, 1), 1) == 0) {
      fail();
    }
    cv::Mat rgb;
    cv::cvtColor(rgba, rgb, cv::COLOR_RGBA2RGB);
    return rgb;
  }

  cv::Mat read_blocks(cv::Size block) {
    TIFF* tiff = file_.get();
    const bool tiled = TIFFIsTiled(tiff) != 0;
    const bool planar = file_.tag<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
    const int together = planar ? 1 : page_.samples;
    const int count = block.width * together;
    const size_t row_bytes = (static_cast<size_t>(count) * page_.bits + 7) / 8;
    cv::AutoBuffer<uint64_t> buffer(row_bytes * block.height / 8 + 1);
    auto* bytes = reinterpret_cast<uint8_t*>(buffer.data());
    cv::Mat pixels(page_.size, CV_MAKETYPE(page_.depth(), page_.samples));

    const auto read_block = [&](const cv::Rect& area, int plane) -> cv::Mat {
      const uint32_t index = tiled ? TIFFComputeTile(tiff, area.x, area.y, 0, plane)
                                   : TIFFComputeStrip(tiff, area.y, plane);
      if (TIFFGetStrileByteCount(tiff, index) == 0) {  // GDAL leaves out blocks without data.
        return {area.height, count, page_.depth(), cv::Scalar(no_data().value_or(0))};
      }
      const auto wanted = static_cast<tmsize_t>(row_bytes * (tiled ? block.height : area.height));
      if ((tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip)(tiff, index, bytes, wanted) !=
          wanted)
        fail();
      return unpack(bytes, area.height, row_bytes, count, page_);
    };
    for (int plane = 0; plane < page_.samples / together; ++plane) {
      for (int y = 0; y < pixels.rows; y += block.height) {
        for (int x = 0; x < pixels.cols; x += block.width) {
          const cv::Rect area = cv::Rect({x, y}, block) & cv::Rect({}, page_.size);
          const cv::Mat values = read_block(area, plane).reshape(together).colRange(0, area.width);
          cv::Mat target = pixels(area);
          planar ? cv::insertChannel(values, target, plane) : values.copyTo(target);
        }
      }
    }
    return pixels;
  }

  const std::string& name_;
  TiffFile file_;
  std::vector<uint64_t> directories_;
  TiffStack stack_;
  Page page_;  // The one that libtiff is at.
  int64_t image_ = 0;
};

}  // namespace

ImageInfo probe_tiff(std::string_view bytes, const std::string& name, int page) {
  Reader reader(bytes, name);
  const ImageInfo info = reader.open_image(page);
  reader.check_whole();
  return info;
}

StoredImage decode_tiff(std::string_view bytes, const std::string& name,
                        const StoredOptions& options, int& orientation) {
  Reader reader(bytes, name);
  const ImageInfo info = reader.open_image(options.page);
  const int64_t images = options.pages_as_channels && options.page == 0 ? info.pages : 1;
  reader.check_amount(info.stored, info.channels * images);
  orientation = info.orientation;
  return reader.read(images);
}

}  // namespace maskwright
