#include <csetjmp>
#include <cstdio>
// clang-format off: libjpeg's headers need <cstdio> first, and this order.
#include <jerror.h>
#include <jpeglib.h>
// clang-format on

#include <array>

#include <maskwright/core/log.h>
#include <maskwright/data/image/formats.h>

namespace maskwright {
namespace {

struct Decoder {
  jpeg_decompress_struct state{};
  jpeg_error_mgr errors{};
  std::jmp_buf escape{};
  std::array<char, JMSG_LENGTH_MAX> message{};
  cv::Mat pixels;

  ~Decoder() { jpeg_destroy_decompress(&state); }
};

[[noreturn]] void abandon(j_common_ptr state) {
  auto* decoder = static_cast<Decoder*>(state->client_data);
  state->err->format_message(state, decoder->message.data());
  std::longjmp(decoder->escape, 1);
}

/// libjpeg only warns when it makes up pixels.
void on_message(j_common_ptr state, int level) {
  const int code = state->err->msg_code;
  if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER ||
                    code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC)) {
    abandon(state);
  }
}

/// Has no local that needs destroying, since `abandon` jumps back into it.
bool run(Decoder& decoder, std::string_view bytes) {
  jpeg_decompress_struct& state = decoder.state;
  state.err = jpeg_std_error(&decoder.errors);
  state.client_data = &decoder;
  decoder.errors.error_exit = abandon;
  decoder.errors.emit_message = on_message;
  if (setjmp(decoder.escape) != 0) return false;
  jpeg_create_decompress(&state);
  jpeg_mem_src(&state, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  jpeg_read_header(&state, TRUE);
  jpeg_start_decompress(&state);
  decoder.pixels.create(static_cast<int>(state.output_height), static_cast<int>(state.output_width),
                        CV_8UC(state.output_components));
  while (state.output_scanline < state.output_height) {
    JSAMPROW row = decoder.pixels.ptr(static_cast<int>(state.output_scanline));
    jpeg_read_scanlines(&state, &row, 1);
  }
  return true;
}

/// JPEG files hold CMYK inverted: 255 is no ink.
cv::Mat cmyk_to_rgb(const cv::Mat& cmyk) {
  std::vector<cv::Mat> planes;
  cv::split(cmyk, planes);
  for (int i = 0; i < 3; ++i) cv::multiply(planes[i], planes[3], planes[i], 1.0 / 255);
  cv::Mat rgb;
  cv::merge(planes.data(), 3, rgb);
  return rgb;
}

}  // namespace

cv::Mat decode_jpeg(std::string_view bytes, const std::string& name) {
  Decoder decoder;
  if (!run(decoder, bytes)) {
    const int code = decoder.errors.msg_code;
    if (code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
    if (code == JERR_BAD_PRECISION || code == JERR_SOF_UNSUPPORTED || code == JERR_NOT_COMPILED ||
        code == JERR_IMAGE_TOO_BIG || code == JERR_FRACT_SAMPLE_NOTIMPL) {
      refuse("{}: is a kind of JPEG that libjpeg does not read ({}); save it as PNG or TIFF", name,
             decoder.message.data());
    }
    refuse("{}: the image is damaged: {}", name, decoder.message.data());
  }
  if (decoder.pixels.channels() == 4) return cmyk_to_rgb(decoder.pixels);
  if (decoder.pixels.channels() != 1 && decoder.pixels.channels() != 3) {
    refuse("{}: the image has {} channels; save it as grey or RGB", name,
           decoder.pixels.channels());
  }
  return decoder.pixels;
}

}  // namespace maskwright
