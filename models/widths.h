#pragma once

#include <string>

#include <maskwright/models/model.h>

namespace maskwright {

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
