#include <webp/decode.h>

#include <maskwright/data/image/codecs.h>
#include <maskwright/data/image/formats.h>

namespace maskwright {

cv::Mat decode_webp(std::string_view bytes, const std::string& name, bool alpha) {
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  WebPBitstreamFeatures features;
  if (WebPGetFeatures(data, bytes.size(), &features) != VP8_STATUS_OK) return {};
  alpha = alpha && features.has_alpha != 0;
  cv::Mat pixels(checked_size(features.width, features.height, name), alpha ? CV_8UC4 : CV_8UC3);
  const auto decode = alpha ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
  const uint8_t* done = decode(data, bytes.size(), pixels.data, pixels.total() * pixels.elemSize(),
                               static_cast<int>(pixels.step));
  return done != nullptr ? pixels : cv::Mat();
}

}  // namespace maskwright
