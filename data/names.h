#pragma once

#include <filesystem>

#include <maskwright/core/unicode/forms.h>

namespace maskwright {

/// `file` or, if it is not there, the same path with its accents in the other form, if that is.
[[nodiscard]] std::filesystem::path as_stored(const std::filesystem::path& file);

}  // namespace maskwright
