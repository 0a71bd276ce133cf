#pragma once

#include <vector>

#include <maskwright/data/dataset.h>
#include <maskwright/eval/evaluation.h>
#include <maskwright/eval/report/viewer.h>

namespace maskwright::report {

/// A region for each class in `labels`, but for the first class.
[[nodiscard]] std::vector<Shape> region_shapes(const cv::Mat& labels, const Classes& classes,
                                               Layer layer);

/// An image with its labels and its prediction; the pixels where they differ are marked.
[[nodiscard]] Scene segmentation_scene(const Dataset& dataset, const LabelledImage& predicted);

}  // namespace maskwright::report
