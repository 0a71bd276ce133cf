#pragma once

#include <opencv2/core.hpp>

#include <maskwright/core/predictor.h>
#include <maskwright/runtime/detections.h>

namespace maskwright {

/// What a model finds in one image, in that image's own pixels.
struct Prediction {
  Detections detections;  // Mask R-CNN, best first.
  cv::Mat labels;         // UNet: CV_8UC1.
};

/// image: RGB or grey of any size. Alpha is dropped, and more than 8 bits are scaled as they are
/// from a file. An empty image is an InputError.
[[nodiscard]] Prediction predict(Predictor& predictor, const cv::Mat& image);

}  // namespace maskwright
