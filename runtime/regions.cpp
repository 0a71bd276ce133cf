#include <opencv2/imgproc.hpp>

#include <array>
#include <stdexcept>

#include <maskwright/core/batch_layout.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/runtime/regions.h>

namespace maskwright {

Detections regions_of(const cv::Mat& labels) {
  std::array<bool, 256> present{};
  for (int y = 0; y < labels.rows; ++y) {
    for (const uint8_t label : std::span(labels.ptr(y), labels.cols)) present[label] = true;
  }
  Detections regions;
  cv::Mat numbers, stats, centroids;
  for (int label = 1; label < kIgnoreLabel; ++label) {
    if (!present[label]) continue;
    const int count = cv::connectedComponentsWithStats(labels == label, numbers, stats, centroids);
    for (int number = 1; number < count; ++number) {
      const int* stat = stats.ptr<int>(number);
      const cv::Rect window(stat[cv::CC_STAT_LEFT], stat[cv::CC_STAT_TOP], stat[cv::CC_STAT_WIDTH],
                            stat[cv::CC_STAT_HEIGHT]);
      const cv::Rect2d box = window;
      const Rle mask = bitmap_to_rle(numbers(window) == number, window.tl(), labels.size());
      regions.push_back({.box = {box.x, box.y, box.width, box.height},
                         .score = 1,
                         .area = box.area(),
                         .category = label,
                         .mask = compress_runs(mask.counts)});
    }
  }
  return regions;
}

cv::Mat id_mask_of(std::span<const Detection> detections, std::span<const int64_t> ids,
                   cv::Size size) {
  if (ids.size() != detections.size())
    throw std::invalid_argument("id_mask_of: wanted one id for each detection");
  cv::Mat pixels = cv::Mat::zeros(size, CV_16UC1);
  for (size_t i = detections.size(); i-- > 0;) {
    const bool masked = !detections[i].mask.empty();
    const Rle mask = rle_of(detections[i], size);
    const Box box = masked ? runs_box(mask.counts, size.height) : detections[i].box;
    const cv::Rect window =
        cv::Rect(cv::Rect2d(box.x, box.y, box.width, box.height)) & cv::Rect({}, size);
    if (window.empty()) continue;
    pixels(window).setTo(static_cast<double>((ids[i] - 1) % UINT16_MAX + 1),
                         masked ? rle_to_bitmap(mask, window) : cv::Mat());
  }
  return pixels;
}

}  // namespace maskwright
