#include <algorithm>
#include <set>

#include <maskwright/core/limits.h>
#include <maskwright/core/log.h>
#include <maskwright/data/labels/assemble.h>
#include <maskwright/data/labels/folder.h>
#include <maskwright/data/names.h>
#include <maskwright/data/outline.h>
#include <maskwright/data/reading.h>

namespace maskwright {
namespace fs = std::filesystem;
namespace {

using ClassIndex = std::map<std::string, int32_t>;

ClassIndex gather_classes(const std::vector<Sheets>& parts, Dataset& dataset) {
  ClassIndex index;
  std::set<std::string> ids;
  const auto add = [&](const Id& id, const std::string& name) {
    if (!index.try_emplace(name, dataset.classes.size()).second) return;
    dataset.classes.push_back({id, name});
    if (!id.text.empty()) ids.insert(id.text);
  };
  std::set<std::string> used;
  for (const Sheets& part : parts) {
    for (const Category& category : part.listed) add(category.id, composed(trimmed(category.name)));
    for (const Sheet& sheet : part.sheets) used.insert(sheet.classes.begin(), sheet.classes.end());
  }
  for (const std::string& name : used) add({}, name);
  if (std::ssize(index) > kMaxLabelClasses) {
    refuse("{}: has {} classes; the limit is {}", dataset.name, index.size(), kMaxLabelClasses);
  }
  if (ids.size() < dataset.classes.size()) {
    for (size_t k = 0; k < index.size(); ++k) dataset.classes[k].id = {std::to_string(k + 1)};
  }
  return index;
}

/// Each sheet with its image's name, in the order of those.
std::vector<std::pair<std::string, Sheet*>> name_images(std::vector<Sheets>& parts,
                                                        const fs::path& images) {
  const fs::path here = fs::current_path();
  const auto whole = [&](const std::string& path) {
    const bool plain = path.starts_with('/') && path.find("/.") == std::string::npos;
    return plain ? path : (here / path).lexically_normal().native();
  };
  std::vector<std::pair<std::string, Sheet*>> named;
  for (Sheets& part : parts) {
    for (Sheet& sheet : part.sheets) named.emplace_back(whole(sheet.image), &sheet);
  }
  if (named.empty()) return named;
  std::string_view shared = named.front().first;
  for (const auto& entry : named) shared = shared_folder(shared, entry.first);
  const std::string given = whole(images / "");
  const size_t start = !images.empty() && shared.starts_with(given) ? given.size() : shared.size();
  for (auto& entry : named) entry.first.erase(0, start);
  std::stable_sort(named.begin(), named.end(),
                   [](const auto& a, const auto& b) { return a.first < b.first; });
  return named;
}

bool same_objects(const Sheet& a, const Sheet& b) {
  const auto same = [&](const Object& one, const Object& other) {
    return a.classes[one.category] == b.classes[other.category] && one.box == other.box;
  };
  return a.outlines == b.outlines && std::ranges::equal(a.objects, b.objects, same);
}

void add_sheet(Dataset& dataset, const std::string& name, Sheet sheet, const ClassIndex& classes) {
  for (Object object : sheet.objects) {
    object.image = static_cast<int32_t>(dataset.images.size());
    object.category = classes.at(sheet.classes[object.category]);
    if (object.outline.kind != MaskKind::kNone) object.outline.offset += dataset.outlines.size();
    dataset.objects.push_back(object);
  }
  dataset.outlines.insert(dataset.outlines.end(), sheet.outlines.begin(), sheet.outlines.end());
  dataset.images.push_back({.id = {name, true},
                            .name = name,
                            .height = sheet.size.height,
                            .width = sheet.size.width,
                            .bytes = {sheet.pixels.empty() ? sheet.image : sheet.pixels}});
}

}  // namespace

Dataset assemble(std::string name, std::vector<Sheets> parts, const fs::path& images,
                 Faults& faults) {
  Dataset dataset{.name = std::move(name)};
  const ClassIndex classes = gather_classes(parts, dataset);
  const auto named = name_images(parts, images);
  size_t objects = 0;
  size_t words = 0;
  for (const auto& [image, sheet] : named) {
    objects += sheet->objects.size();
    words += sheet->outlines.size();
  }
  dataset.images.reserve(named.size());
  dataset.objects.reserve(objects);
  dataset.outlines.reserve(words);
  for (size_t i = 0; i < named.size();) {
    const std::string& image = named[i].first;
    Sheet* kept = named[i].second;
    for (++i; i < named.size() && named[i].first == image; ++i) {
      Sheet* other = named[i].second;
      if (kept->objects.empty()) std::swap(kept, other);
      if (other->objects.empty() || same_objects(*kept, *other)) continue;
      faults.error("images labelled twice",
                   "{} is labelled twice, with other objects, in {} and in {}; remove one",
                   kept->image, kept->source, other->source);
    }
    add_sheet(dataset, image, std::move(*kept), classes);
  }
  finish_objects(dataset, faults);
  return dataset;
}

Sheets sheets_of(const Dataset& dataset) {
  Sheets all{dataset.classes};
  for (const ImageRecord& image : dataset.images) {
    Sheet& sheet = all.sheets.emplace_back(Sheet{dataset.name, image.bytes.file, image.size()});
    for (Object object : dataset.objects_of(image)) {
      const std::span<const uint32_t> words = words_of(object.outline, dataset.outlines);
      sheet.classes.push_back(composed(trimmed(dataset.classes[object.category].name)));
      object.category = static_cast<int32_t>(sheet.objects.size());
      object.outline.offset = sheet.outlines.size();
      sheet.outlines.insert(sheet.outlines.end(), words.begin(), words.end());
      sheet.objects.push_back(object);
    }
  }
  return all;
}

}  // namespace maskwright
