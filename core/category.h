#pragma once

#include <string>
#include <vector>

namespace maskwright {

/// An image's or a category's id. `7` and `"7"` are one id; we write it back as the user wrote it.
struct Id {
  std::string text;
  bool quoted = false;

  friend bool operator==(const Id& a, const Id& b) { return a.text == b.text; }
};

struct Category {
  Id id;
  std::string name;

  friend bool operator==(const Category&, const Category&) = default;
};

/// A model's classes. Mask R-CNN's label k is entry k - 1, since label 0 is the background, which
/// has no entry. UNet's label k is entry k.
using Classes = std::vector<Category>;

}  // namespace maskwright
