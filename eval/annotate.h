#pragma once

#include <vector>

#include <maskwright/data/dataset.h>
#include <maskwright/runtime/predict.h>

namespace maskwright {

/// A predicted object as a labelling tool takes it.
struct Annotation {
  Object object;
  OutlinePool outline;
};

/// The detections; or one object for each class but 0 of UNet's labels. Masks
/// become polygons, which can be corrected by their points, unless holes or thin parts need RLE.
[[nodiscard]] std::vector<Annotation> annotate(const Prediction& prediction, cv::Size image);

/// `dataset`, which has images and classes but no objects, with each image's annotations.
[[nodiscard]] Dataset with_annotations(Dataset dataset,
                                       const std::vector<std::vector<Annotation>>& annotations);

}  // namespace maskwright
