#include <algorithm>

#include <maskwright/data/labels/folder.h>
#include <maskwright/data/names.h>
#include <maskwright/eval/results_names.h>

namespace maskwright {
namespace {

void add(std::unordered_map<std::string, int32_t>& index, std::string_view name, size_t position) {
  const auto own = static_cast<int32_t>(position);
  int32_t& entry = index.try_emplace(composed(name), own).first->second;
  if (entry != own) entry = -1;
}

}  // namespace

TruthNames::TruthNames(const Dataset& truth) {
  for (size_t i = 0; i < truth.images.size(); ++i) {
    const std::string_view path = truth.images[i].name;
    for (const std::string_view name :
         {path, file_name_of(path), without_extension(file_name_of(path))}) {
      add(images_, name, i);
    }
  }
  for (size_t k = 0; k < truth.classes.size(); ++k) add(categories_, truth.classes[k].name, k);
}

int32_t TruthNames::image(std::string_view name) const {
  std::string path = composed(name);
  std::ranges::replace(path, '\\', '/');
  for (;; path.erase(0, path.find('/') + 1)) {
    if (const auto found = images_.find(path); found != images_.end()) return found->second;
    if (path.find('/') == std::string::npos) return -1;
  }
}

int32_t TruthNames::category(std::string_view name) const {
  const auto found = categories_.find(composed(name));
  return found == categories_.end() ? -1 : found->second;
}

}  // namespace maskwright
