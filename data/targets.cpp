#include <algorithm>

#include <maskwright/data/targets.h>

namespace maskwright {

void check_something_to_learn(const Dataset& dataset, const Targets& targets, Faults& faults) {
  constexpr std::string_view kCause = "sets with nothing to learn";
  const auto is_target = [&](const Object& object) { return targets.crowds || !object.crowd; };
  const auto has_mask = [&](const Object& object) {
    return is_target(object) && object.outline.kind != MaskKind::kNone;
  };
  if (dataset.objects.empty()) {
    faults.error(kCause, "{}: has no objects, so there is nothing to learn", dataset.name);
  } else if (std::ranges::none_of(dataset.objects, is_target)) {
    faults.error(kCause,
                 "{}: every object has iscrowd: 1, so there is nothing to learn; set iscrowd to 0 "
                 "for single objects",
                 dataset.name);
  } else if (targets.masks) {
    if (std::ranges::none_of(dataset.objects, has_mask)) {
      return faults.error(kCause,
                          "{}: no object has a segmentation, so there are no masks to learn{}",
                          dataset.name, targets.cure);
    }
    for (const Object& object : dataset.objects) {
      if (!is_target(object) || has_mask(object)) continue;
      faults.warn("objects without a mask",
                  "{}: an object of image {} has no segmentation and adds no mask loss",
                  dataset.name, dataset.images[object.image].id.text);
    }
  }
}

}  // namespace maskwright
