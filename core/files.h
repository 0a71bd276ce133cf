#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace maskwright {

/// A whole file's bytes. Throws an InputError that names a missing or unreadable file.
[[nodiscard]] std::string read_file(const std::filesystem::path& file);

/// Writes beside `file`, syncs and renames: a failure leaves what was there, and nothing else.
void write_file(const std::filesystem::path& file, std::span<const std::string_view> pieces);
void write_file(const std::filesystem::path& file, std::string_view contents);

/// The same for a file too large for memory: `next` gives piece after piece, then nothing.
void write_file(const std::filesystem::path& file,
                const std::function<std::optional<std::string_view>()>& next);

}  // namespace maskwright
