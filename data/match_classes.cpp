#include <algorithm>
#include <map>
#include <set>

#include <maskwright/data/dataset.h>
#include <maskwright/data/names.h>
#include <maskwright/data/reading.h>

namespace maskwright {
namespace {

using Indices = std::vector<int>;

std::map<std::string, Indices> by_name(const Classes& classes) {
  std::map<std::string, Indices> groups;
  for (size_t i = 0; i < classes.size(); ++i)
    groups[composed(classes[i].name)].push_back(static_cast<int>(i));
  return groups;
}

/// Shards may hold labels without text; such a class is named after its id.
bool is_nameless(const Category& category) { return category.name == category.id.text; }

/// For each of `own`, its index in `model`, or -1.
Indices find_matches(const Classes& own, const Classes& model, const std::vector<int64_t>& uses) {
  Indices matches(own.size(), -1);
  std::map<std::string, Indices> model_groups = by_name(model);
  for (auto& [name, ours] : by_name(own)) {
    const Indices& theirs = model_groups[name];
    const auto same_id = [&](int i) {
      return std::ranges::find_if(theirs, [&](int k) { return model[k].id == own[i].id; });
    };
    if (std::ranges::all_of(ours, [&](int i) { return same_id(i) != theirs.end(); })) {
      for (const int i : ours) matches[i] = *same_id(i);
      continue;
    }
    // Classes of one name pair up from the back, since an unused parent category comes first.
    if (ours.size() > theirs.size()) std::erase_if(ours, [&](int i) { return uses[i] == 0; });
    for (size_t back = 1; back <= std::min(ours.size(), theirs.size()); ++back) {
      matches[ours[ours.size() - back]] = theirs[theirs.size() - back];
    }
  }
  for (size_t i = 0; i < own.size(); ++i) {
    if (matches[i] >= 0) continue;
    const auto found = std::ranges::find(model, own[i].id, &Category::id);
    if (found == model.end() || !(is_nameless(own[i]) || is_nameless(*found))) continue;
    const auto k = static_cast<int>(found - model.begin());
    if (std::ranges::count(matches, k) == 0) matches[i] = k;
  }
  return matches;
}

std::string list_names(const Classes& classes) {
  constexpr size_t kShown = 10;
  std::string text;
  for (size_t i = 0; i < std::min(classes.size(), kShown); ++i)
    text += (i > 0 ? ", " : "") + classes[i].name;
  return classes.size() > kShown ? text + ", ..." : text;
}

std::vector<int64_t> uses_of(const Dataset& dataset) {
  std::vector<int64_t> uses(dataset.classes.size());
  for (const Object& object : dataset.objects) ++uses[object.category];
  return uses;
}

}  // namespace

std::vector<int> find_classes(const Dataset& dataset, const Classes& others) {
  return find_matches(dataset.classes, others, uses_of(dataset));
}

void match_classes(Dataset& dataset, const Classes& model_classes, Faults& faults,
                   bool refuse_new) {
  const Classes& own = dataset.classes;
  if (own == model_classes) return;
  const std::vector<int64_t> uses = uses_of(dataset);
  const Indices matches = find_matches(own, model_classes, uses);
  const bool leaves_out =
      !refuse_new && std::ranges::any_of(dataset.objects, [&](const Object& object) {
        return matches[object.category] >= 0;
      });

  Classes matched = model_classes;
  std::vector<bool> is_own(matched.size());
  std::set<std::string> taken_ids;
  for (size_t i = 0; i < own.size(); ++i) {
    taken_ids.insert(own[i].id.text);
    if (matches[i] >= 0) {
      matched[matches[i]].id = own[i].id;
      if (!is_nameless(own[i])) matched[matches[i]].name = own[i].name;
      is_own[matches[i]] = true;
    } else if (uses[i] > 0 && leaves_out) {
      faults.warn(
          "classes that the model lacks",
          "{}: \"{}\" is not among the model's classes ({}), so the scores leave out its {}",
          dataset.name, own[i].name, list_names(model_classes), count_of(uses[i], "object"));
    } else if (uses[i] > 0) {
      faults.error("classes that the model lacks",
                   "{}: category {} (\"{}\") has {} objects, but is not among the model's classes "
                   "({}); rename it or remove its objects",
                   dataset.name, own[i].id.text, own[i].name, uses[i], list_names(model_classes));
    }
  }
  int64_t spare = 0;
  for (size_t k = 0; k < matched.size(); ++k) {
    if (is_own[k]) continue;
    while (!taken_ids.insert(matched[k].id.text).second)
      matched[k].id.text = std::to_string(++spare);
  }

  for (Object& object : dataset.objects) object.category = matches[object.category];
  dataset.classes = std::move(matched);
  if (std::erase_if(dataset.objects, [](const Object& object) { return object.category < 0; }) >
      0) {
    finish_objects(dataset, faults);
  }
}

}  // namespace maskwright
