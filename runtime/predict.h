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

/// image: of any size and depth, with its samples as a file stores them; RGB or grey, or as many
/// channels as the model takes. It is scaled as from a file: by `data.pixel_range` if the model has
/// one. Alpha is dropped, and NaN is no data. An empty image is an InputError.
[[nodiscard]] Prediction predict(Predictor& predictor, const cv::Mat& image);

}  // namespace maskwright
