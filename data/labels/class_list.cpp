#include <algorithm>
#include <array>
#include <set>

#include <maskwright/core/log.h>
#include <maskwright/data/labels/class_list.h>
#include <maskwright/data/labels/folder.h>
#include <maskwright/data/names.h>

namespace maskwright {
namespace fs = std::filesystem;
namespace {

constexpr auto kNames =
    std::to_array<std::string_view>({"classes.txt", "labels.txt", "class_names.txt", "obj.names",
                                     "classes.names", "_darknet.labels"});

}  // namespace

bool is_class_list(std::string_view file_name) { return std::ranges::count(kNames, file_name) > 0; }

fs::path find_class_list(fs::path folder, int levels) {
  for (; levels-- >= 0; folder = folder_above(folder)) {
    for (const std::string_view name : kNames) {
      if (is_file(folder / name)) return folder / name;
    }
  }
  return {};
}

Classes read_class_list(const fs::path& file) {
  const std::string text = read_label_file(file);
  if (text.find('\0') != std::string::npos) {
    refuse("{}: is not UTF-8 text; save the file as UTF-8", file.string());
  }
  Classes classes;
  for (const std::string_view line : split_at(text, "\r\n")) {
    if (!trimmed(line).empty()) classes.push_back({{}, composed(trimmed(line))});
  }
  return classes;
}

bool is_no_class(std::string_view name) { return name == "__ignore__" || name == "_background_"; }

Classes listed_classes(const fs::path& folder, const std::vector<Sheet>& sheets) {
  const fs::path file = find_class_list(folder, 1);
  if (file.empty()) return {};
  Classes classes = read_class_list(file);
  std::erase_if(classes, [](const Category& category) { return is_no_class(category.name); });
  std::set<std::string> names;
  for (const Category& category : classes) names.insert(category.name);
  for (const Sheet& sheet : sheets) {
    for (const std::string& name : sheet.classes) {
      if (!names.contains(name)) return {};
    }
  }
  return classes;
}

}  // namespace maskwright
