#pragma once

#include <opencv2/core.hpp>

#include <cstddef>
#include <functional>
#include <string>

#include <maskwright/core/predictor.h>
#include <maskwright/runtime/predict.h>

namespace maskwright {

struct ImageStream {
  size_t count = 0;

  /// Called on any thread. Gives what `to_pixels` makes of an image, or an empty one to skip it.
  std::function<cv::Mat(size_t index)> read;

  /// Called on any thread, in any order. `image` is empty unless `keep_images` is set.
  std::function<void(size_t index, const cv::Mat& image, Prediction prediction)> consume;
  bool keep_images = false;

  /// Called on the calling thread; may be empty.
  std::function<void(size_t done)> progress;

  /// For the message that images reached a limit on objects; may be empty.
  std::function<std::string(size_t index)> name;

  /// For a stream that may end before `count`: asked of each index in turn, before it is read.
  /// Called on the calling thread; may be empty.
  std::function<bool(size_t index)> has;

  /// Once it is true, the images that the model has not begun are dropped. Called on the calling
  /// thread; may be empty.
  std::function<bool()> stop;
};

/// Keeps a model busy: threads read and fit the images ahead of it, and turn its outputs into
/// predictions behind it. Batches are made in order, so they are the same on every run.
void predict_images(Predictor& predictor, const ImageStream& stream);

/// pixels: what `to_pixels` makes of one image.
[[nodiscard]] Prediction predict_pixels(Predictor& predictor, const cv::Mat& pixels);

}  // namespace maskwright
