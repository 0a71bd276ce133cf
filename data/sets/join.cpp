#include <algorithm>
#include <filesystem>
#include <map>
#include <unordered_set>

#include <maskwright/data/reading.h>
#include <maskwright/data/sets/join.h>

namespace maskwright {
namespace {

class Ids {
 public:
  /// `id` itself if it is free.
  Id take(const Id& id) {
    Id free = id;
    while (!taken_.insert(free.text).second) free = {std::to_string(++spare_)};
    return free;
  }

 private:
  std::unordered_set<std::string> taken_;
  int64_t spare_ = 0;
};

/// Returns the index in `all` of each of the part's classes that it uses.
std::vector<int> add_classes(Classes& all, Ids& ids, const Dataset& part) {
  std::vector<int> labels = find_classes(part, all);
  std::vector<bool> used(labels.size());
  for (const Object& object : part.objects) used[object.category] = true;
  const Classes known = all;
  for (size_t k = 0; k < labels.size(); ++k) {
    if (labels[k] >= 0) continue;
    // Such as Roboflow's parent category.
    if (!used[k] && std::ranges::count(known, part.classes[k].name, &Category::name) > 0) continue;
    labels[k] = static_cast<int>(all.size());
    all.push_back({ids.take(part.classes[k].id), part.classes[k].name});
  }
  return labels;
}

void warn_of_repeats(const std::vector<Dataset>& parts, Faults& faults) {
  std::map<std::tuple<std::string, uint64_t, int>, const Dataset*> owners;
  for (const Dataset& part : parts) {
    for (const ImageRecord& image : part.images) {
      const std::string file = std::filesystem::path(image.bytes.file).lexically_normal();
      const Dataset* owner =
          owners.emplace(std::tuple(file, image.bytes.offset, image.page), &part).first->second;
      if (owner == &part) continue;
      faults.warn("images in two sources",
                  "{} is in both {} and {}, and is trained on once with the labels of each; keep "
                  "it in one",
                  file, owner->name, part.name);
    }
  }
}

}  // namespace

Dataset join_sets(std::vector<Dataset> parts, Faults& faults) {
  if (parts.size() == 1) return std::move(parts.front());
  warn_of_repeats(parts, faults);
  Dataset all;
  Ids class_ids;
  Ids image_ids;
  for (Dataset& part : parts) {
    all.name += (all.name.empty() ? "" : " + ") + part.name;
    const std::vector<int> labels = add_classes(all.classes, class_ids, part);
    const auto first_image = static_cast<int32_t>(all.images.size());
    for (ImageRecord& image : part.images) {
      image.id = image_ids.take(image.id);
      image.first_object += static_cast<uint32_t>(all.objects.size());
      all.images.push_back(std::move(image));
    }
    for (Object object : part.objects) {
      object.image += first_image;
      object.category = labels[object.category];
      object.outline.offset += all.outlines.size();
      all.objects.push_back(object);
    }
    all.outlines.insert(all.outlines.end(), part.outlines.begin(), part.outlines.end());
    part = {};
  }
  return all;
}

}  // namespace maskwright
