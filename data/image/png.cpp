#include <png.h>
#include <zlib.h>

#include <cstring>

#include <maskwright/data/image/codecs.h>

namespace maskwright {
namespace {

[[noreturn]] void abandon(png_structp png, png_const_charp /*message*/) { png_longjmp(png, 1); }
void ignore(png_structp /*png*/, png_const_charp /*message*/) {}

struct Decoder {
  std::string_view rest;
  cv::Mat pixels;
  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, abandon, ignore);
  png_infop info = png_create_info_struct(png);

  ~Decoder() { png_destroy_read_struct(&png, &info, nullptr); }
};

struct Encoder {
  std::string bytes;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, abandon, ignore);
  png_infop info = png_create_info_struct(png);

  ~Encoder() { png_destroy_write_struct(&png, &info); }
};

void take(png_structp png, png_bytep into, size_t count) {
  std::string_view& rest = static_cast<Decoder*>(png_get_io_ptr(png))->rest;
  if (rest.size() < count) png_error(png, "cut off");
  std::memcpy(into, rest.data(), count);
  rest.remove_prefix(count);
}

void append(png_structp png, png_bytep from, size_t count) {
  static_cast<Encoder*>(png_get_io_ptr(png))->bytes.append(reinterpret_cast<char*>(from), count);
}

// Neither `run` has a local that needs destroying, since `abandon` jumps back into them.
bool run(Decoder& decoder, bool alpha) {
  png_structp png = decoder.png;
  png_infop info = decoder.info;
  if (setjmp(png_jmpbuf(png)) != 0) return false;
  png_set_read_fn(png, &decoder, take);
  png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // The caller has checked ours.
  png_read_info(png, info);
  const int kind = png_get_color_type(png, info);
  if (kind == PNG_COLOR_TYPE_GRAY) {
    png_set_expand_gray_1_2_4_to_8(png);
  } else {
    png_set_expand(png);
    png_set_gray_to_rgb(png);
    if (!alpha) png_set_strip_alpha(png);
  }
  png_set_swap(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);
  decoder.pixels.create(static_cast<int>(png_get_image_height(png, info)),
                        static_cast<int>(png_get_image_width(png, info)),
                        CV_MAKETYPE(png_get_bit_depth(png, info) == 16 ? CV_16U : CV_8U,
                                    png_get_channels(png, info)));
  for (int pass = 0; pass < passes; ++pass) {
    for (int y = 0; y < decoder.pixels.rows; ++y) png_read_row(png, decoder.pixels.ptr(y), nullptr);
  }
  png_read_end(png, nullptr);
  return true;
}

bool run(Encoder& encoder, const cv::Mat& image) {
  png_structp png = encoder.png;
  if (setjmp(png_jmpbuf(png)) != 0) return false;
  png_set_write_fn(png, &encoder, append, [](png_structp /*png*/) {});
  png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  png_set_filter(png, PNG_FILTER_TYPE_BASE, PNG_FILTER_SUB);
  png_set_compression_level(png, Z_BEST_SPEED);
  png_set_compression_strategy(png, Z_RLE);
  const int kind = (image.channels() >= 3 ? PNG_COLOR_MASK_COLOR : 0) |
                   (image.channels() == 4 ? PNG_COLOR_MASK_ALPHA : 0);
  png_set_IHDR(png, encoder.info, image.cols, image.rows, image.depth() == CV_16U ? 16 : 8, kind,
               PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  png_write_info(png, encoder.info);
  png_set_swap(png);
  for (int y = 0; y < image.rows; ++y) png_write_row(png, image.ptr(y));
  png_write_end(png, encoder.info);
  return true;
}

}  // namespace

cv::Mat decode_png(std::string_view bytes, bool alpha) {
  Decoder decoder{bytes};
  if (decoder.info == nullptr) throw std::bad_alloc();
  return run(decoder, alpha) ? decoder.pixels : cv::Mat();
}

std::string encode_png(const cv::Mat& image) {
  Encoder encoder;
  if (encoder.info == nullptr || !run(encoder, image)) throw std::bad_alloc();
  return std::move(encoder.bytes);
}

}  // namespace maskwright
