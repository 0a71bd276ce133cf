#include <algorithm>

#include <maskwright/data/masks/rle.h>
#include <maskwright/data/masks/run_writer.h>
#include <maskwright/data/masks/runs.h>

// Apart from rle.cpp, so that scoring does not wait for OpenCV's libraries to load.
namespace maskwright {

Rle bitmap_to_rle(const cv::Mat& bitmap) { return bitmap_to_rle(bitmap, {0, 0}, bitmap.size()); }

Rle bitmap_to_rle(const cv::Mat& patch, cv::Point corner, cv::Size size) {
  cv::Mat columns;
  if (!patch.empty()) cv::transpose(patch, columns);
  RunWriter writer;
  int at = 0;
  for (int x = 0; x < columns.rows; ++x) {
    const uint8_t* top = columns.ptr(x);
    const uint8_t* bottom = top + columns.cols;
    const int origin = (corner.x + x) * size.height + corner.y;
    for (const uint8_t* end = top; end != bottom;) {
      const uint8_t* start = std::find_if(end, bottom, [](uint8_t value) { return value != 0; });
      if (start == bottom) break;
      end = std::find(start, bottom, 0);
      writer.add(false, origin + (start - top) - at);
      writer.add(true, end - start);
      at = origin + static_cast<int>(end - top);
    }
  }
  writer.add(false, size.area() - at);
  return {size.height, size.width, writer.take()};
}

cv::Mat rle_to_bitmap(const Rle& rle) { return rle_to_bitmap(rle, {0, 0, rle.width, rle.height}); }

cv::Mat rle_to_bitmap(const Rle& rle, cv::Rect window) {
  if (window.empty()) return {};
  cv::Mat columns = cv::Mat::zeros(window.width, window.height, CV_8UC1);
  int end = 0;
  for (size_t i = 1; i < rle.counts.size(); i += 2) {
    const int start = end + static_cast<int>(rle.counts[i - 1]);
    end = start + static_cast<int>(rle.counts[i]);
    for (int x = std::max(start / rle.height, window.x); x < window.br().x; ++x) {
      const int origin = x * rle.height + window.y;
      if (origin >= end) break;
      const int top = std::max(start - origin, 0);
      const int bottom = std::min(end - origin, window.height);
      if (top < bottom) std::fill_n(columns.ptr(x - window.x) + top, bottom - top, 1);
    }
  }
  return columns.t();
}

}  // namespace maskwright
