// probe-image FILE [key=value ...]: saves each page's samples as FILE.PAGE.npy, for tests that hold
// the readers against outside code. With settings it saves the pixels that such a model gets.
#include <array>

#include <maskwright/core/io/files.h>
#include <maskwright/data/image/pixels.h>
#include <maskwright/data/reading.h>

namespace {

using namespace maskwright;

std::string to_npy(const cv::Mat& image) {
  constexpr std::array kTypes{"u1", "i1", "u2", "i2", "i4", "f4", "f8"};
  const std::string header = fmt::format(
      "{:<117}\n", fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}, {}, {})}}",
                               kTypes.at(image.depth()), image.rows, image.cols, image.channels()));
  const cv::Mat dense = image.clone();
  return std::string("\x93NUMPY\1\0v\0", 10) + header +
         std::string(dense.ptr<char>(), dense.total() * dense.elemSize());
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc < 2) refuse("usage: probe-image FILE [key=value ...]");
    Spec spec;
    apply_overrides(spec, {argv + 2, argv + argc});
    ImageRecord image{.bytes = {argv[1]}};
    const int pages = spec.data.pages_as_channels ? 1 : probe_image(image).pages;
    for (int page = 1; page <= pages; ++page) {
      image.page = pages > 1 ? page : 0;
      const cv::Size size = probe_image(image).upright();
      image.width = size.width;
      image.height = size.height;
      write_file(fmt::format("{}.{}.npy", argv[1], page),
                 to_npy(argc > 2 ? read_pixels(image, spec) : read_samples(image)));
    }
    return 0;
  } catch (const InputError& error) {
    log_line(LogLevel::kError, error.what());
    return 2;
  }
}
