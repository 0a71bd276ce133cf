#pragma once

#include <opencv2/core.hpp>

#include <maskwright/core/predictor.h>
#include <maskwright/eval/detections.h>

namespace maskwright {

/// What a model finds in one image, in that image's own pixels.
struct Prediction {
  Detections detections;  // Mask R-CNN, best first.
  cv::Mat labels;         // UNet: CV_8UC1.
};

/// image: CV_8UC3 in RGB order, or CV_8UC1, of any size.
[[nodiscard]] Prediction predict(Predictor& predictor, const cv::Mat& image);

}  // namespace maskwright
