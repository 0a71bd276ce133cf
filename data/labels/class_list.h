#pragma once

#include <filesystem>

#include <maskwright/data/labels/sheet.h>

// Text files of one class name a line, which tools keep beside their labels.
namespace maskwright {

[[nodiscard]] bool is_class_list(std::string_view file_name);

/// The one in `folder` or, failing that, up to `levels` above it. Empty if there is none.
[[nodiscard]] std::filesystem::path find_class_list(std::filesystem::path folder, int levels);

/// Without ids.
[[nodiscard]] Classes read_class_list(const std::filesystem::path& file);

/// LabelMe's `__ignore__` and `_background_`, which mark what is no object.
[[nodiscard]] bool is_no_class(std::string_view name);

/// For formats whose labels name their classes: the list in or just above `folder`, if it has all
/// that `sheets` use.
[[nodiscard]] Classes listed_classes(const std::filesystem::path& folder,
                                     const std::vector<Sheet>& sheets);

}  // namespace maskwright
