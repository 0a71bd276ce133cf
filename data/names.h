#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace maskwright {

/// The form in which names of classes and files are compared: Unicode's NFC. A Mac stores a letter
/// and its accent as two characters, where other systems store one.
[[nodiscard]] std::string composed(std::string_view name);

/// `file` or, if it is not there, the same path with its accents in the other form, if that is.
[[nodiscard]] std::filesystem::path as_stored(const std::filesystem::path& file);

}  // namespace maskwright
