#include <algorithm>

#include <maskwright/core/batch_layout.h>
#include <maskwright/core/log.h>
#include <maskwright/data/semantic/coding.h>

namespace maskwright {
namespace {

const MaskClass* merge_target(const std::vector<MaskClass>& classes, const MaskClass& entry) {
  const MaskClass* target = &entry;
  for (size_t hops = 0; !target->maps_to.empty() && target->maps_to != target->name; ++hops) {
    const auto next = std::ranges::find(classes, target->maps_to, &MaskClass::name);
    if (next == classes.end()) {
      refuse("data.classes: \"{}\" maps to \"{}\", which is not listed", target->name,
             target->maps_to);
    }
    if (hops == classes.size()) refuse("data.classes: \"{}\" maps round in a circle", entry.name);
    target = &*next;
  }
  return target;
}

}  // namespace

LabelCoding make_coding(const std::vector<MaskClass>& classes, int ignore_value) {
  std::vector<const MaskClass*> targets;
  for (const MaskClass& entry : classes) {
    if (merge_target(classes, entry) == &entry) targets.push_back(&entry);
  }
  if (targets.size() > kIgnoreLabel) {
    refuse("data.classes: has {} classes; the limit is {}", targets.size(), kIgnoreLabel);
  }
  std::ranges::sort(targets, {},
                    [](const MaskClass* entry) { return std::pair(entry->value, entry); });

  LabelCoding coding{.ignore_value = ignore_value};
  for (const MaskClass* target : targets)
    coding.classes.push_back({{std::to_string(target->value)}, target->name});
  for (const MaskClass& entry : classes) {
    const auto label = static_cast<uint8_t>(
        std::ranges::find(targets, merge_target(classes, entry)) - targets.begin());
    coding.label_of_value.emplace(entry.value, label);
    if (entry.color) coding.label_of_color.emplace(*entry.color, label);
  }
  if (coding.label_of_value.size() == 2) {
    coding.two_levels = {coding.label_of_value.begin()->second,
                         coding.label_of_value.rbegin()->second};
  }
  return coding;
}

}  // namespace maskwright
