#include <algorithm>
#include <atomic>

#include <maskwright/core/log.h>
#include <maskwright/runtime/object_limit.h>

namespace maskwright {

ObjectLimit object_limit(const ModelSpec& model) {
  return std::ranges::min(
      {ObjectLimit{"model.detection.max_detections", model.detection.max_detections},
       {"model.detection.pre_nms_top_k", model.detection.pre_nms_top_k},
       {"model.rpn.test_post_nms_top_k", model.rpn.test_post_nms_top_k}},
      {}, &ObjectLimit::value);
}

void LimitWatch::add(size_t image, const Arrays& outputs, int64_t n) {
  const auto scores = outputs.find("scores");
  if (scores == outputs.end() || scores->second.shape.at(1) < limit_.value) return;
  const float last =
      scores->second.as<const float>()[n * scores->second.shape[1] + limit_.value - 1];
  if (last <= 0) return;
  const std::lock_guard lock(mutex_);
  if (image >= reached_.size()) reached_.resize(image + 1);
  reached_[image] = true;
  if (last < score_ || (last == score_ && image > worst_)) return;
  worst_ = image;
  score_ = last;
}

void LimitWatch::log(size_t images, const std::function<std::string(size_t)>& name) const {
  constexpr float kLikely = 0.3F;
  if (reached_.empty()) return;
  if (!name) {
    static std::atomic_flag said;
    if (score_ < kLikely || said.test_and_set()) return;
  }
  const std::string reached = fmt::format(
      "{} of {} reached the limit of {} ({})", std::count(reached_.begin(), reached_.end(), true),
      count_of(static_cast<int64_t>(images), "image"), limit_.key, limit_.value);
  const std::string where = name ? " in " + name(worst_) : "";
  if (score_ < kLikely) {
    log_info("{}; what was cut scores at most {:.2f}{}", reached, score_, where);
  } else {
    log_warning(
        "{}, so objects that score up to {:.2f}{} may be missing; raise that key, before exporting "
        "the model if you do",
        reached, score_, where);
  }
}

}  // namespace maskwright
