#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <maskwright/core/checkpoint.h>
#include <maskwright/models/model.h>

namespace maskwright {

/// Carries what a checkpoint learned of each class over to a model with other classes, by name.
class ClassRows {
 public:
  ClassRows(const Checkpoint& from, const Model& to);

  /// Whether every class keeps its place.
  [[nodiscard]] bool same() const { return same_; }

  /// The model's classes that the checkpoint knows, the background aside, and those it does not.
  std::vector<std::string> kept, added;

  /// A class tensor of the checkpoint with the rows that `own` has. A new class starts as the mean
  /// of the old ones, which outscores none of them. Undefined if the two tensors do not correspond.
  [[nodiscard]] Tensor carry(const Tensor& stored, const Tensor& own) const;

 private:
  bool same_ = false;
  int64_t old_labels_ = 0;
  std::vector<int64_t>
      sources_;  // For each label, the checkpoint's, or `old_labels_` if it is new.
};

}  // namespace maskwright
