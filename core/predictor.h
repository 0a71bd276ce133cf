#pragma once

#include <future>
#include <string>
#include <vector>

#include <maskwright/core/array.h>
#include <maskwright/core/category.h>
#include <maskwright/core/spec.h>

namespace maskwright {

/// A model that can be run: a checkpoint on some device, or an exported file.
class Predictor {
 public:
  virtual ~Predictor() = default;

  /// The spec it was trained with; `data.image_size` is the input size that `predict` takes.
  [[nodiscard]] virtual const Spec& spec() const = 0;
  [[nodiscard]] virtual const Classes& classes() const = 0;
  [[nodiscard]] virtual int batch_size() const = 0;

  /// Where it runs: cpu, or a name that starts with cuda.
  [[nodiscard]] virtual std::string device() const { return "cpu"; }
  /// Memory that `predict` reads fastest.
  [[nodiscard]] virtual Allocator allocator() const { return {}; }

  /// Starts on a batch and may return before it is done, so that the caller can queue the next.
  /// Call it from one thread at a time; any thread may wait on the result.
  /// images: uint8 [batch_size(), H, W, C], RGB or grey, padded with black; or float32 on the same
  /// scale of 0 to 255, which a model with a `data.pixel_range` needs for its full depth.
  ///
  /// Mask R-CNN gives, best first, with D = model.detection.max_detections:
  ///   boxes   float32 [N, D, 4]     x1 y1 x2 y2 in input pixels
  ///   scores  float32 [N, D]        0 in empty slots
  ///   labels  int32 [N, D]          1..K, 0 in empty slots
  ///   masks   float32 [N, D, M, M]  logits over the box; absent without a mask head
  /// UNet gives:
  ///   labels  uint8 [N, H, W]
  virtual std::future<Arrays> predict(const Array& images) = 0;

  /// For each class, the score threshold that was chosen for these weights; empty if none was.
  [[nodiscard]] virtual std::vector<double> thresholds() const { return {}; }
};

}  // namespace maskwright
