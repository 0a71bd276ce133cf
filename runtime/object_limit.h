#pragma once

#include <cstddef>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include <maskwright/core/array.h>
#include <maskwright/core/model_spec.h>

namespace maskwright {

/// The key that most narrowly limits the objects found in one input.
struct ObjectLimit {
  std::string_view key;
  int value = 0;
};

[[nodiscard]] ObjectLimit object_limit(const ModelSpec& model);

/// Notes the images in which a model found as many objects as it can.
class LimitWatch {
 public:
  explicit LimitWatch(const ModelSpec& model) : limit_(object_limit(model)) {}

  /// Entry `n` of what Predictor::predict gave is of this image. Any thread may call it.
  void add(size_t image, const Arrays& outputs, int64_t n);

  /// Logs one line, if any image reached the limit: a warning where likely objects were cut.
  /// Images without a `name` come one call at a time, so a process gets only the first warning.
  void log(size_t images, const std::function<std::string(size_t)>& name) const;

 private:
  ObjectLimit limit_;
  std::mutex mutex_;
  std::vector<bool> reached_;  // By image.
  size_t worst_ = 0;           // Of those, the image whose last kept object scores highest,
  float score_ = 0;            // and that score.
};

}  // namespace maskwright
