#include <algorithm>
#include <map>

#include <maskwright/core/task.h>
#include <maskwright/core/unicode/forms.h>
#include <maskwright/models/weights/class_rows.h>

namespace maskwright {
namespace {

/// Masks without a list of classes name the value 1 by how many others there are.
std::string key_of(const Category& category) {
  const bool unnamed = category.id.text == "1" && category.name == "class_1";
  return unnamed ? "foreground" : composed(category.name);
}

}  // namespace

ClassRows::ClassRows(const Checkpoint& from, const Model& to) {
  const int first = task<TaskTraits>(to.spec).first_label;
  const auto name = &Category::name;
  same_ = std::ranges::equal(from.classes, to.classes, {}, name, name);
  old_labels_ = first + std::ssize(from.classes);
  sources_.resize(first + to.classes.size());

  std::map<std::string, std::vector<int64_t>> labels;
  for (int64_t k = 0; k < std::ssize(from.classes); ++k)
    labels[key_of(from.classes[k])].push_back(first + k);
  // Classes of one name pair up from the back, since an unused parent category comes first.
  for (int64_t k = std::ssize(to.classes) - 1; k >= 0; --k) {
    const std::string& own = to.classes[k].name;
    std::vector<int64_t>& theirs = labels[key_of(to.classes[k])];
    if (theirs.empty() || from.spec.task != to.spec.task) {
      sources_[first + k] = old_labels_;
      added.insert(added.begin(), own);
      continue;
    }
    sources_[first + k] = theirs.back();
    theirs.pop_back();
    if (first + k > 0 || own != "background") kept.insert(kept.begin(), own);
  }
}

Tensor ClassRows::carry(const Tensor& stored, const Tensor& own) const {
  if (stored.dim() == 0 || stored.dim() != own.dim()) return {};
  // A sigmoid's one row is the second of two classes against the first.
  const bool was_sigmoid = stored.size(0) == 1 && old_labels_ == 2;
  const bool is_sigmoid = own.size(0) == 1 && sources_.size() == 2;
  const Tensor rows = was_sigmoid ? at::cat({stored / -2, stored / 2}) : stored;
  if (rows.size(0) % old_labels_ != 0) return {};
  const Tensor old = rows.unflatten(0, {old_labels_, -1});
  const Tensor taken = at::cat({old, old.mean(0, /*keepdim=*/true)})
                           .index_select(0, at::tensor(at::IntArrayRef(sources_)));
  return is_sigmoid ? taken[1] - taken[0] : taken.flatten(0, 1);
}

}  // namespace maskwright
