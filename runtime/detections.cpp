#include <stdexcept>

#include <maskwright/data/masks/runs.h>
#include <maskwright/runtime/detections.h>

namespace maskwright {

Rle rle_of(const Detection& detection, cv::Size size) {
  Rle rle{size.height, size.width, {}};
  if (detection.mask.empty()) {
    rle.counts = {static_cast<uint32_t>(size.area())};
  } else if (!decompress_runs(detection.mask, rle.counts) ||
             !runs_fill(rle.counts, size.height, size.width)) {
    throw std::invalid_argument("rle_of: the detection's mask is not of its image's size");
  }
  return rle;
}

}  // namespace maskwright
