#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace maskwright {

/// A whole file's bytes. Throws an InputError that names a missing or unreadable file.
[[nodiscard]] std::string read_file(const std::filesystem::path& file);

/// Writes beside `file`, syncs and renames: a failure leaves what was there, and nothing else.
void write_file(const std::filesystem::path& file, std::span<const std::string_view> pieces);
void write_file(const std::filesystem::path& file, std::string_view contents);

}  // namespace maskwright
