#pragma once

#include <cstdint>
#include <functional>

#include <maskwright/core/predictor.h>
#include <maskwright/data/dataset.h>
#include <maskwright/eval/evaluation.h>

// The data set's classes must be the model's: load it with LoadOptions::classes. The predictor's
// spec gives the task, the input size, `data.tiles` and `evaluate.max_images`.
namespace maskwright {

struct EvaluateOptions {
  /// Told the images done so far and their total, on the calling thread. It may throw to stop.
  std::function<void(int64_t done, int64_t total)> progress;
};

/// Runs a model over a data set and scores it at each image's own size.
[[nodiscard]] Evaluation evaluate(Predictor& predictor, const Dataset& dataset,
                                  const EvaluateOptions& options = {});

}  // namespace maskwright
