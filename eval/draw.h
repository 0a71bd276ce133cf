#pragma once

#include <maskwright/data/dataset.h>
#include <maskwright/runtime/draw.h>

namespace maskwright {

[[nodiscard]] cv::Mat draw_truth(const cv::Mat& image, const Dataset& dataset,
                                 const ImageRecord& record, const DrawOptions& options = {});

}  // namespace maskwright
