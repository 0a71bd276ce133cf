#include <csetjmp>
#include <cstdio>
// clang-format off: libjpeg's header needs <cstdio> first.
#include <jpeglib.h>
// clang-format on

#include <cstdlib>

#include <maskwright/core/log.h>
#include <maskwright/data/image/codecs.h>

namespace maskwright {
namespace {

struct Encoder {
  jpeg_compress_struct state{};
  jpeg_error_mgr errors{};
  std::jmp_buf escape{};
  unsigned char* bytes = nullptr;
  size_t size = 0;

  ~Encoder() {
    if (state.dest != nullptr) state.dest->term_destination(&state);  // Brings `bytes` up to date.
    jpeg_destroy_compress(&state);
    std::free(bytes);
  }
};

/// Has no local that needs destroying, since a fault jumps back into it.
bool run(Encoder& encoder, const cv::Mat& image, int quality) {
  jpeg_compress_struct& state = encoder.state;
  state.err = jpeg_std_error(&encoder.errors);
  state.client_data = &encoder;
  encoder.errors.error_exit = [](j_common_ptr failed) {
    std::longjmp(static_cast<Encoder*>(failed->client_data)->escape, 1);
  };
  if (setjmp(encoder.escape) != 0) return false;
  jpeg_create_compress(&state);
  jpeg_mem_dest(&state, &encoder.bytes, &encoder.size);
  state.image_width = image.cols;
  state.image_height = image.rows;
  state.input_components = image.channels();
  state.in_color_space = image.channels() == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&state);
  jpeg_set_quality(&state, quality, TRUE);
  jpeg_start_compress(&state, TRUE);
  for (int y = 0; y < image.rows; ++y) {
    auto* row = const_cast<JSAMPROW>(image.ptr(y));
    jpeg_write_scanlines(&state, &row, 1);
  }
  jpeg_finish_compress(&state);
  return true;
}

}  // namespace

std::string encode_jpeg(const cv::Mat& image, int quality) {
  if (std::max(image.cols, image.rows) > JPEG_MAX_DIMENSION) {
    refuse("cannot write a {}x{} image as \".jpg\"; use .png", image.cols, image.rows);
  }
  Encoder encoder;
  if (!run(encoder, image, quality)) throw std::bad_alloc();
  return {reinterpret_cast<const char*>(encoder.bytes), encoder.size};
}

}  // namespace maskwright
