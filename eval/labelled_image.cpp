#include <algorithm>

#include <maskwright/eval/evaluation.h>

// Apart from evaluation.cpp, so that scoring does not wait for OpenCV's libraries to load.
namespace maskwright {

cv::Mat LabelledImage::labels() const {
  cv::Mat image(size, CV_8UC1);
  uint8_t* pixel = image.data;
  for (size_t i = 0; i + 1 < runs.size(); i += 2) pixel = std::fill_n(pixel, runs[i + 1], runs[i]);
  return image;
}

}  // namespace maskwright
