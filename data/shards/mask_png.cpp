// A PNG's pixels are one deflate stream, which may be made of pieces that were compressed apart.
// The rows above and below an object are zeros, and pieces of those are compressed only once.
#include <isa-l/igzip_lib.h>

#include <algorithm>
#include <array>
#include <memory>
#include <stdexcept>

#include <maskwright/core/text.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/data/shards/mask_png.h>

namespace maskwright {
namespace {

constexpr int kMostZeroBits = 20;
constexpr size_t kPiece = size_t{1} << kMostZeroBits;

/// Blocks that end on a byte and refer to nothing before them.
std::string deflated(const uint8_t* bytes, size_t size) {
  thread_local const auto stream = std::make_unique<isal_zstream>();
  thread_local std::vector<uint8_t> scratch(ISAL_DEF_LVL1_DEFAULT);
  std::string blocks(size + size / 8 + ISAL_DEF_MAX_HDR_SIZE + 64, '\0');
  isal_deflate_stateless_init(stream.get());
  stream->level = 1;
  stream->level_buf = scratch.data();
  stream->level_buf_size = scratch.size();
  stream->flush = FULL_FLUSH;
  stream->next_in = const_cast<uint8_t*>(bytes);
  stream->avail_in = size;
  stream->next_out = reinterpret_cast<uint8_t*>(blocks.data());
  stream->avail_out = blocks.size();
  if (isal_deflate_stateless(stream.get()) != COMP_OK)
    throw std::runtime_error("cannot compress a mask");
  return blocks.substr(0, stream->total_out);
}

std::string big_endian(uint32_t number) {
  return {static_cast<char>(number >> 24U), static_cast<char>(number >> 16U),
          static_cast<char>(number >> 8U), static_cast<char>(number)};
}

class ZlibStream {
 public:
  void add(const cv::Mat& bytes) {
    text_ += deflated(bytes.data, bytes.total());
    checksum_ = isal_adler32(checksum_, bytes.data, bytes.total());
  }

  void add_zeros(size_t count) {
    static const auto powers = [] {
      const std::vector<uint8_t> zeros(kPiece);
      std::array<std::string, kMostZeroBits + 1> all;
      for (size_t bit = 0; bit < all.size(); ++bit)
        all[bit] = deflated(zeros.data(), size_t{1} << bit);
      return all;
    }();
    for (size_t i = 0; i < count / kPiece; ++i) text_ += powers.back();
    for (size_t bit = 0; bit < kMostZeroBits; ++bit) {
      if (((count >> bit) & 1U) != 0) text_ += powers[bit];
    }
    // Zeros leave Adler-32's sum of bytes as it is, and each adds that to its sum of sums.
    const uint32_t sum = checksum_ & 0xffffU;
    checksum_ = static_cast<uint32_t>(((checksum_ >> 16U) + count * sum) % 65521) << 16U | sum;
  }

  /// Ends with an empty last block.
  [[nodiscard]] std::string finish() const { return text_ + '\x03' + '\0' + big_endian(checksum_); }

 private:
  std::string text_ = "\x78\x01";
  uint32_t checksum_ = 1;
};

std::string chunk(const std::string& type, const std::string& data) {
  return big_endian(data.size()) + type + data + big_endian(crc32_of(data, crc32_of(type)));
}

}  // namespace

std::string mask_png(const Rle& mask) {
  const Box box = runs_box(mask.counts, mask.height);
  const cv::Rect window(cv::Rect2d(box.x, box.y, box.width, box.height));
  const cv::Mat patch = rle_to_bitmap(mask, window);
  const size_t row = mask.width + 1;  // Each starts with its filter, which is 0.
  const int band = static_cast<int>(std::max<size_t>(kPiece / row, 1));
  ZlibStream pixels;
  pixels.add_zeros(window.y * row);
  for (int top = 0; top < window.height; top += band) {
    cv::Mat rows = cv::Mat::zeros(std::min(band, window.height - top), mask.width + 1, CV_8UC1);
    patch.rowRange(top, top + rows.rows).copyTo(rows.colRange(1 + window.x, 1 + window.br().x));
    pixels.add(rows);
  }
  pixels.add_zeros((mask.height - window.br().y) * row);
  const std::string grey_8_bits("\x08\0\0\0\0", 5);
  return "\x89PNG\r\n\x1a\n" +
         chunk("IHDR", big_endian(mask.width) + big_endian(mask.height) + grey_8_bits) +
         chunk("IDAT", pixels.finish()) + chunk("IEND", "");
}

}  // namespace maskwright
