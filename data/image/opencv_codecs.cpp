#include <dlfcn.h>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include <limits>

#include <maskwright/core/limits.h>
#include <maskwright/core/log.h>
#include <maskwright/data/image/codecs.h>

namespace maskwright {
namespace {

/// Null where the system lacks the codecs of the OpenCV release that we were built with.
template <typename Function>
Function* entry(const char* symbol) {
  static void* const library = dlopen(
      fmt::format("libopencv_imgcodecs.so.{}{:02}", CV_VERSION_MAJOR, CV_VERSION_MINOR).c_str(),
      RTLD_LAZY | RTLD_LOCAL);
  return reinterpret_cast<Function*>(library != nullptr ? dlsym(library, symbol) : nullptr);
}

}  // namespace

cv::Mat decode_with_opencv(std::string_view bytes, const std::string& name, bool alpha) {
  constexpr int kOpaque = cv::IMREAD_ANYDEPTH | cv::IMREAD_ANYCOLOR | cv::IMREAD_IGNORE_ORIENTATION;
  auto* imdecode = entry<cv::Mat(cv::InputArray, int)>("_ZN2cv8imdecodeERKNS_11_InputArrayEi");
  if (imdecode == nullptr) return {};
  if (bytes.size() > std::numeric_limits<int>::max()) {
    refuse("{}: is larger than the limit of 2 GB for its format; save it as TIFF", name);
  }
  cv::Mat pixels;
  try {
    pixels = imdecode(cv::_InputArray(reinterpret_cast<const uint8_t*>(bytes.data()),
                                      static_cast<int>(bytes.size())),
                      alpha ? cv::IMREAD_UNCHANGED : kOpaque);
  } catch (const cv::Exception& error) {
    if (is_out_of_memory(error)) throw;
    if (error.func != "validateInputImageSize") return {};
    refuse("{}: its size is past the limit of 1 to {} pixels, or of {} a side", name,
           kMaxImagePixels, kMaxCoordinate);
  }
  if (pixels.channels() == 3) cv::cvtColor(pixels, pixels, cv::COLOR_BGR2RGB);
  if (pixels.channels() == 4) cv::cvtColor(pixels, pixels, cv::COLOR_BGRA2RGBA);
  return pixels;
}

std::string encode_with_opencv(const cv::Mat& image, const std::string& extension) {
  auto* imencode = entry<decltype(cv::imencode)>(
      "_ZN2cv8imencodeERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEERKNS_11_"
      "InputArrayERSt6"
      "vectorIhSaIhEERKSB_IiSaIiEE");
  cv::Mat bgr;
  if (image.channels() == 3) cv::cvtColor(image, bgr, cv::COLOR_RGB2BGR);
  std::vector<uint8_t> bytes;
  try {
    if (imencode == nullptr || !imencode(extension, bgr.empty() ? image : bgr, bytes, {}))
      return {};
  } catch (const cv::Exception& error) {
    if (is_out_of_memory(error)) throw;
    return {};
  }
  return {bytes.begin(), bytes.end()};
}

}  // namespace maskwright
