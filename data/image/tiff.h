#pragma once

#include <string>
#include <string_view>

#include <maskwright/data/image/formats.h>

// TIFF through libtiff. Pages count from 1, as in StoredOptions.
namespace maskwright {

/// Reads tags only.
[[nodiscard]] ImageInfo probe_tiff(std::string_view bytes, const std::string& name, int page);

/// Not turned upright: `orientation` receives what that takes.
[[nodiscard]] StoredImage decode_tiff(std::string_view bytes, const std::string& name,
                                      const StoredOptions& options, int& orientation);

/// One page of deflated samples, of any type and number of channels.
[[nodiscard]] std::string encode_tiff(const cv::Mat& samples, bool alpha);

}  // namespace maskwright
