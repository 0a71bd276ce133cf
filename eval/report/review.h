#pragma once

#include <cstdint>
#include <vector>

#include <maskwright/core/predictor.h>
#include <maskwright/data/dataset.h>
#include <maskwright/eval/evaluation.h>

namespace maskwright {

/// What a model makes of the images that it was trained on, to be held against their labels.
struct LabelReview {
  const Dataset& dataset;
  std::vector<int32_t> images;  // Those that were looked at, rising.
  Evaluation found;             // Without figures.
};

/// Predicts on `count` images, spread evenly over the data set, or on all if it has no more.
[[nodiscard]] LabelReview review_labels(Predictor& predictor, const Dataset& dataset, size_t count);

}  // namespace maskwright
