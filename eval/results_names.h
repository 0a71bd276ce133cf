#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include <maskwright/data/dataset.h>

namespace maskwright {

/// Finds the truth's images and classes by the names that results give them. Each lookup gives an
/// index, or -1 for a name that fits none or several.
class TruthNames {
 public:
  explicit TruthNames(const Dataset& truth);

  /// By its path or the end of that, with or without the extension.
  [[nodiscard]] int32_t image(std::string_view name) const;
  [[nodiscard]] int32_t category(std::string_view name) const;

 private:
  std::unordered_map<std::string, int32_t> images_;
  std::unordered_map<std::string, int32_t> categories_;
};

}  // namespace maskwright
