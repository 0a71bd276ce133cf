#pragma once

#include <opencv2/core.hpp>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// How the pages of a TIFF make up images. TIFF itself does not say; the programs that write stacks
// do, in the first page's description.
namespace maskwright {

/// Where each page's directory lies, without thumbnails, overviews and transparency masks.
[[nodiscard]] std::vector<uint64_t> tiff_directories(std::string_view bytes,
                                                     const std::string& name);

struct TiffStack {
  int64_t pages = 1;     // More than there are directories if they follow the first without any.
  int64_t parts = 1;     // Pages that make one image.
  int64_t stride = 1;    // From one of an image's pages to the next.
  bool of_rows = false;  // Each part is a row of the image, and not a channel.

  [[nodiscard]] int64_t images() const { return pages / parts; }

  /// All count from 0.
  [[nodiscard]] int64_t page_of(int64_t image, int64_t part) const {
    return (image / stride * parts + part) * stride + image % stride;
  }
};

/// Understands ImageJ, OME and tifffile. `size` and `samples` are those of the first page.
[[nodiscard]] TiffStack describe_stack(const std::string& description, int64_t directories,
                                       cv::Size size, int samples);

}  // namespace maskwright
