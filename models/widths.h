#pragma once

#include <string>

#include <maskwright/core/log.h>
#include <maskwright/models/model.h>

namespace maskwright {

/// The first few of `names`, and how many more there are.
[[nodiscard]] inline std::string list_some(std::vector<std::string> names) {
  constexpr size_t kShown = 8;
  const size_t more = names.size() - std::min(names.size(), kShown);
  names.resize(names.size() - more);
  return fmt::format("{}{}", fmt::join(names, ", "),
                     more > 0 ? fmt::format(" and {} more", more) : "");
}

/// Warns of the tensors in a checkpoint that the model has no place for.
inline void warn_of_ignored(const std::string& source, const Tensors& stored, const Tensors& own) {
  std::vector<std::string> ignored;
  for (const auto& [name, tensor] : stored) {
    if (!own.contains(name)) ignored.push_back(name);
  }
  if (ignored.empty()) return;
  log_warning("{}: the model has no place for these tensors, which are ignored: {}", source,
              list_some(std::move(ignored)));
}

/// Whether `stored` could be what pruning left of the model's own tensor `name`.
[[nodiscard]] inline bool is_narrowing(const Model& model, const std::string& name,
                                       const Tensor& stored, const Tensor& own) {
  if (stored.dim() != own.dim() || stored.numel() == 0) return false;
  for (int64_t dim = 0; dim < own.dim(); ++dim) {
    const bool may_shrink = dim == 1 || (dim == 0 && !model.is_class_tensor(name));
    if (may_shrink ? stored.size(dim) > own.size(dim) : stored.size(dim) != own.size(dim))
      return false;
  }
  return true;
}

}  // namespace maskwright
