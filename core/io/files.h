#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace maskwright {

/// A whole file's bytes. Throws an InputError that names a missing or unreadable file.
[[nodiscard]] std::string read_file(const std::filesystem::path& file);

/// A text file of one path a line, each relative to that file.
[[nodiscard]] std::vector<std::filesystem::path> read_path_list(const std::filesystem::path& file);

/// Replaces `file` in one step, once the new contents are on the disk: a failure leaves what was
/// there, and nothing else. A link is followed, and a pipe or a device is written into.
/// It does not ask whose file it is; core/io/output_guard.h does.
void write_file(const std::filesystem::path& file, std::span<const std::string_view> pieces);
void write_file(const std::filesystem::path& file, std::string_view contents);

/// The same for a file too large for memory: `next` gives piece after piece, then nothing.
void write_file(const std::filesystem::path& file,
                const std::function<std::optional<std::string_view>()>& next);

/// Gives `file` a second name or, where the file system cannot, a copy.
void link_file(const std::filesystem::path& file, const std::filesystem::path& name);

/// With its parents. Throws an InputError that gives the cause.
void make_folder(const std::filesystem::path& folder);

/// Throws the InputError that `write_file` would, as far as that can be known without writing.
void check_writable(const std::filesystem::path& file);

/// `file`, with the middle of its name replaced by a hash if that is too long for a file system.
[[nodiscard]] std::filesystem::path fit_name(std::filesystem::path file);

/// A hidden name in `folder` that no other writer has. If this process dies before it has renamed
/// or removed that file, the next one that writes there removes it.
[[nodiscard]] std::filesystem::path partial_name(const std::filesystem::path& folder);

}  // namespace maskwright
